"""What other programs took, and what is the worker's own."""

import subprocess
import sys

import pytest

from samestep.launch.worker import Timed
from samestep.measure.conditions import lost_shares
from samestep.worker.cpu_time import cpu_seconds


@pytest.mark.parametrize(
    ("busy", "worked", "idled", "lost"),
    [(0.1, 1, 0, 0.5), (0.1, 0.5, 0.5, 0), (0.2, 1, 0, 0), (0.1, 0, 0, 0)],
    ids=["a neighbour", "a sleep", "alone", "counters that stand still"],
)
def test_only_what_others_took_is_lost(busy, worked, idled, lost):
    assert lost_shares([Timed(1, 0, 0.2, busy)] * 5, 1, worked, idled) == pytest.approx([lost] * 5)


def test_a_childs_time_counts_while_it_lives_and_after():
    code = "import time\nwhile time.process_time() < 0.2: pass\nprint(flush=True); input()"
    before = cpu_seconds()
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        living = cpu_seconds()
        child.communicate(b"\n")
    assert before + 0.2 <= living <= cpu_seconds() < living + 0.2
