"""`pytest benchmarks/ --help` lists the options that select cases, under "samestep"."""

from samestep.cli.plugin import hooks


def pytest_addoption(parser):
    hooks.add_options(parser)


def pytest_configure(config):
    hooks.configure(config)
