"""The timing of one verified case."""
