"""The `secure-vfl` command. Results go to standard output; progress and errors do not."""
