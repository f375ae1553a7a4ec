"""Data-parallel training on several nodes: real hosts, or network namespaces on this machine."""
