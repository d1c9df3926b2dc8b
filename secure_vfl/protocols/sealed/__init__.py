"""The parties alone, on a coreset that stays hidden. See protocols/sealed.md."""
