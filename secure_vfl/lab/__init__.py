"""Benchmarks, the audit, forecasts and their reports. No protocol needs them."""
