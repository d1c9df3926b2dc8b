"""Products of shares: what `mpc/` needs of a cipher. `contract` says what that is."""
