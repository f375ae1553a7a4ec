"""The bridge to pytest-benchmark. Only benchmarks/conftest.py loads it."""
