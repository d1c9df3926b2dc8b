"""Row scores and the draw: pure numpy, no input or output."""
