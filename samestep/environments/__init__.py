"""What a framework runs in: its manifest, its pins, its virtual environment and its image."""
