"""Reads one party's file, and encodes its columns."""
