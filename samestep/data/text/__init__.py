"""Texts: class folders, and words as tokens."""
