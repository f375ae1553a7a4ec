import contextlib
import time

import psutil
import pytest


@pytest.fixture
def soon():
    """Waits for a condition, and says whether it came true."""

    def wait(condition, seconds=20):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.05)
        return condition()

    return wait


@pytest.fixture
def ended(soon):
    """Waits for processes to end, and says whether they all did."""

    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    def wait(processes, seconds=20):
        assert processes
        return soon(lambda: not any(map(alive, processes)), seconds)

    return wait
