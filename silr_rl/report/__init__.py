"""Results as tables, figures and episodes, for the terminal and for one HTML page."""
