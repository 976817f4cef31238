"""One time step of a CityLearn district, on the package's own environment and battery models."""
