"""Batched modular arithmetic over any odd modulus. It knows nothing of a cipher."""
