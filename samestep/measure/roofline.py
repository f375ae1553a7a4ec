"""What the machine can do at all on some cores, to show how near a case comes."""

import json
import os
import subprocess
import sys
from functools import cache as remembered

from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.launch.local import BLAS_OVERRIDES, THREAD_SETTINGS, boot_command
from samestep.measure import roofline_probe
from samestep.results.records import Roofline


@remembered
def roofline(threads: int) -> Roofline | None:
    if any(name in os.environ for name in BLAS_OVERRIDES):
        return None  # that would be the peak of a slower kernel, not of the machine
    command = boot_command(sys.executable, usable_cores()[:threads] if CAN_PIN else [], roofline_probe.__file__)
    environment = os.environ | dict.fromkeys(THREAD_SETTINGS, str(threads))
    done = subprocess.run(command, env=environment, capture_output=True, check=False)
    return None if done.returncode else Roofline(**json.loads(done.stdout))  # the timings stand without it
