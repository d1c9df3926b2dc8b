"""The mediated program: the parties, a server without keys, and a key holder without data."""
