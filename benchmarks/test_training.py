import pytest

from samestep.cli.plugin.replay import replay, worker_clock


@pytest.mark.benchmark(timer=worker_clock)
def test_step(benchmark, case, result):
    """The seconds that one training step takes, or with --infer one call, for a case that matched the reference."""
    if result.status == "failed":
        pytest.fail(result.reason, pytrace=False)
    if result.status != "ok":
        pytest.skip(f"{result.status}: {result.reason}")
    assert (result.output_error if result.task == "infer" else result.update_error) <= result.tolerance
    if benchmark.enabled:
        replay(benchmark, result)
