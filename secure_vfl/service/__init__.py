"""The scoring service: each party's side of it, and HTTP at the label party."""
