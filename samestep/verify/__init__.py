"""The proof that a worker computed the same training steps as the float64 reference."""
