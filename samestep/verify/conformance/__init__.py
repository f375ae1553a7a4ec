"""The checks that every adapter must pass, on small models that between them hold every layer kind."""
