"""Examples, from a generator or from users' files, into the cached arrays that workers read."""
