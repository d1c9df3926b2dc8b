"""Forecasts: traffic from the protocols' formulas, and time from unit costs measured here."""
