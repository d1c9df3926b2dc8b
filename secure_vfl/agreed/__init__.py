"""What all roles agree on before a job starts: the settings, and who takes part."""
