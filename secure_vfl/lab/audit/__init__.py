"""Measures what each role can infer from its view of a run. Every figure is a lower bound."""
