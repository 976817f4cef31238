"""The AC power flow of any circuit, for many operating points at once."""
