"""One module for each protocol, and in it one straight-line function for each role.

Steps are numbered as on the protocol's page in the repository's `protocols/` folder.
"""
