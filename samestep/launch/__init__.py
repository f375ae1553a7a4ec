"""Starting a worker: on this machine, in a container, or on several nodes."""
