"""What benchmarks/conftest.py needs."""

import pytest

from samestep import options
from samestep.cli.plugin.driver import Driver
from samestep.errors import BadInput
from samestep.run.plan import make_plan


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("samestep")
    for option in options.SELECT + options.RUN:
        option.declare(group.addoption)


def configure(config: pytest.Config) -> None:
    """Make the plan from pytest's options, unless the `samestep` command has brought its own."""
    if config.option.help or any(isinstance(plugin, Driver) for plugin in config.pluginmanager.get_plugins()):
        return
    given = {option.name: config.getoption(option.name, None) for option in options.SELECT + options.RUN}
    try:
        plan = make_plan(given, "full" if given["full"] else "sample")
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(Driver(plan))
