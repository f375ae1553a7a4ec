"""Intervals, baselines and the gate."""
