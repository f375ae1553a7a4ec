"""`pytest benchmarks/ --help` lists the options that select cases, under "samestep"."""

from samestep.cli.plugin import driver


def pytest_addoption(parser):
    driver.add_options(parser)


def pytest_configure(config):
    driver.configure(config)
