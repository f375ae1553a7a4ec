"""From pytest's options to a plan. Each of pytest-benchmark's options is taken over, left to it, or refused."""

import importlib.util
import os
import shlex

import pytest
from pytest_benchmark.utils import PercentageRegressionCheck

from samestep import options
from samestep.errors import BadInput, unknown
from samestep.results.saving import PARAMETERS
from samestep.run.plan import Plan, make_plan

OWN = tuple(dict.fromkeys((*options.SELECT, *options.RUN, options.SERVING, *options.INFER)))
_TABLE = {
    f"--benchmark-{name}" for name in ("columns", "sort", "group-by", "name", "time-unit", "histogram", "verbose")
}
_SWITCHES = {f"--benchmark-{name}" for name in ("quiet", "disable", "enable", "skip", "only")}
_GROUPINGS = "group", "name", "func", "fullname", "fullfunc", "param", *(f"param:{name}" for name in PARAMETERS)


def plan_from(config: pytest.Config) -> Plan:
    """Before pytest-benchmark reads its options. Raises BadInput."""
    option = config.option
    _refuse_what_cant_work(config)
    given = {each.name: config.getoption(each.name, None) for each in OWN + options.SAVING}
    given["benchmark_compare_fail"] = [
        f"{limit.field}:{limit.threshold}{'%' * isinstance(limit, PercentageRegressionCheck)}"
        for limit in option.benchmark_compare_fail or []
    ]
    # pytest-benchmark would compare with the newest run, whatever its machine, and would save the host's name.
    option.benchmark_compare, option.benchmark_compare_fail = [], None
    option.benchmark_save = option.benchmark_autosave = option.benchmark_json = None
    # Its own table is twice as wide as a terminal, so it is shown only to those who ask for it.
    option.benchmark_quiet |= _TABLE.isdisjoint(_flags(config))
    disabled = option.benchmark_disable and not option.benchmark_enable
    if disabled or (option.benchmark_skip and not option.benchmark_only):
        for each in options.SAVING:
            if each.flag in _flags(config) and each is not options.STORAGE:
                raise BadInput(f"{each.flag} needs timings; leave out --benchmark-disable and --benchmark-skip")
    return make_plan(given, "verify" if disabled else "sample")


def _refuse_what_cant_work(config: pytest.Config) -> None:
    flags, known = _flags(config), _TABLE | _SWITCHES | {each.flag for each in options.SAVING}
    for flag in flags:
        if flag.startswith("--benchmark-") and flag not in known:
            raise options.refusal(flag)
    if flags.count(flag := "--benchmark-compare-fail") > 1:
        raise BadInput(f"only the last {flag} would count; give all limits after one: {flag} median:10% min:5%")
    for grouping in config.option.benchmark_group_by.split(","):
        if grouping not in _GROUPINGS:
            raise unknown("--benchmark-group-by", grouping, _GROUPINGS)
    if config.option.benchmark_histogram and not all(map(importlib.util.find_spec, ("pygal", "pygaljs"))):
        raise BadInput("--benchmark-histogram needs pygal; run pip install 'pytest-benchmark[histogram]'")
    if config.getoption("numprocesses", None) or config.getoption("dist", "no") != "no":
        raise BadInput("timings need the machine to themselves; leave out xdist's -n")


def _flags(config: pytest.Config) -> list[str]:
    """As they were typed, since a parsed option doesn't tell a default from a choice."""
    words = (
        *config.getini("addopts"),
        *shlex.split(os.environ.get("PYTEST_ADDOPTS", "")),
        *config.invocation_params.args,
    )
    return [str(word).partition("=")[0] for word in words]
