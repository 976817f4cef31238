"""Operating a timeline tick by tick, with the gate as a shield."""
