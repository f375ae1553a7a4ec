import contextlib
import time

import psutil
import pytest


@pytest.fixture
def ended():
    """Waits for processes to end, and says whether they all did."""

    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    def wait(processes, seconds=20):
        assert processes
        deadline = time.monotonic() + seconds
        while any(map(alive, processes)) and time.monotonic() < deadline:
            time.sleep(0.05)
        return not any(map(alive, processes))

    return wait
