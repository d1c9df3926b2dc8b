"""Turns benchmark results into one self-contained page."""
