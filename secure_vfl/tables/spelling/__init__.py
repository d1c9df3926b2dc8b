"""How people write numbers, dates, levels and IDs."""
