"""The environment in the forms that other trainers take."""
