"""pandapower and MATPOWER networks. docs/grids.md is the manual."""
