"""The scheme interface, fixed point and packing, and one module for each scheme."""
