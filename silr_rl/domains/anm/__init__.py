"""Active network management on gym-anm's six-bus grid, frozen at one moment."""
