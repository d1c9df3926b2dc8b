"""Whole jobs, from files to a summary, under whichever program the settings call for."""
