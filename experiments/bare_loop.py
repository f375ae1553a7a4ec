"""An adapter's loop with nothing of the harness around it: no pipe, no listening thread, no verification.

overhead.py runs this in the framework's environment. It prints the seconds per step of one whole epoch.
"""

import json
import os
import runpy
import sys
import time
from pathlib import Path

given = json.load(sys.stdin)
os.sched_setaffinity(0, given["cores"])
package = Path(__file__).parents[1] / "samestep"
load_package = runpy.run_path(str(package / "worker/boot.py"))["load_package"]
load_package("samestep", package / "__init__.py")

from samestep.worker.session import Session  # noqa: E402

session = Session()
for name, arguments in given["calls"].items():
    getattr(session, name)(**arguments)
trainer, steps = session.trainer, given["steps"]
trainer.train(0, 1)
trainer.train(1, 10)

epochs = []
while sum(epochs) < 1:
    began = time.perf_counter()
    trainer.train(0, steps)
    epochs.append(time.perf_counter() - began)
print(sorted(epochs)[len(epochs) // 2] / steps)
