"""The Python interface, on arrays and data frames."""
