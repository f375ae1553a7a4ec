import pytest

from samestep.cli.plugin.replay import replay, worker_clock


@pytest.mark.benchmark(timer=worker_clock)
def test_step(benchmark, case, result):
    """The seconds that one training step takes, for a case that computed the reference's steps."""
    if result.status == "failed":
        pytest.fail(result.reason, pytrace=False)
    if result.status != "ok":
        pytest.skip(f"{result.status}: {result.reason}")
    assert result.update_error <= result.tolerance
    if benchmark.enabled:
        replay(benchmark, result)
