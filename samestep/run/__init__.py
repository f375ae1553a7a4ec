"""The engine: from a plan to a run."""
