"""Objectives, optimisers and metrics: pure numpy, no input or output."""
