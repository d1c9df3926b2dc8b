"""Oblivious transfer between two parties who follow the protocol. Nothing here does any I/O.

`base` gives seeds, `extension` stretches them to any number of transfers, and `lookups` spends
those on products and tables.
"""
