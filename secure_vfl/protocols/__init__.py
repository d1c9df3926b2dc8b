"""Protocols, as one straight-line function for each role, in a folder for each program.

Steps are numbered and named as on the protocol's page in the repository's `protocols/` folder.
"""
