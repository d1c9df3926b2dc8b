"""What a column of cells means."""
