import msgspec
import pytest

from samestep.results.machine import this_machine
from samestep.results.records import Conditions, Fingerprint, Pair, Result, Turn
from samestep.results.runs import STORAGE, Header
from samestep.results.saving import store_run

CASE = {
    "framework": "jax",
    "title": "JAX",
    "model": "lenet",
    "data": "digits",
    "style": "tuned",
    "device": "cpu",
    "threads": 1,
    "precision": "fp32",
    "batch_size": 128,
    "digest": "first",
    "parameters": 1,
    "flops_per_step": 1,
    "steps_per_epoch": 10,
    "epochs": 1,
}


@pytest.fixture
def timed():
    """A result with a process for each of the milliseconds, on a machine in the given state."""

    def make(*milliseconds, lost=0.0, code="", **fields):
        state = Conditions(lost=[lost] * 3)
        fields |= {"fingerprint": Fingerprint(system="1", adapter=code, interpreter="1")} if code else {}
        samples = [[each / 1000] * 3 for each in milliseconds]
        return Result(**CASE | {"samples": samples, "conditions": [state] * len(samples)} | fields)

    return make


@pytest.fixture
def in_turns(timed):
    """A baseline, and a result that took turns with it in a pair of processes for each of the ratios."""

    def make(*ratios, lost=0.0, **fields):
        before = timed(1, code="old", **fields)
        turns = [Pair(against=before.identity, rounds=[Turn(each / 1000, 0.001, lost)] * 6) for each in ratios]
        return before, timed(7, code="new", turns=turns, **fields)

    return make


@pytest.fixture
def store(tmp_path):
    """Saves results as the next run, and returns its file."""

    def save(*results, processor=None, **header):
        machine = msgspec.structs.replace(this_machine(), processor=processor or this_machine().processor)
        untimed = [each for each in results if not each.samples]
        document = {
            "datetime": "2026-03-01T12:00:00+00:00",
            "machine_info": machine,
            "benchmarks": [{"extra_info": each} for each in results if each.samples],
            "samestep": Header(
                **{"samestep_version": "0", "mode": "sample", "complete": True} | header, untimed=untimed
            ),
        }
        return store_run(tmp_path / STORAGE / "here", "run", msgspec.to_builtins(document))

    return save
