"""Typed messages over links that move bytes, and the meter that counts them."""
