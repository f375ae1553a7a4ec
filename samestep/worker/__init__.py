"""The side that runs inside a framework's environment: the standard library and NumPy 1.23 only."""
