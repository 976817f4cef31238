"""One domain for every power grid. `anm/` and `grid/` each supply it with a plant."""
