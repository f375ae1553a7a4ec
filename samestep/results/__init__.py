"""What a run found: its records, its file and its tables."""
