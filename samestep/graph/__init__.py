"""A model as a graph of operators. Workers import this too, so it needs the standard library and NumPy 1.23 alone."""
