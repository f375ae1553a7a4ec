"""An adapter's loop with nothing of the harness around it: no pipe, no listening thread, no verification.

overhead.py runs this in the framework's environment. It prints the seconds per step of one whole epoch.
"""

import json
import os
import runpy
import sys
import time
from pathlib import Path

given = json.loads(sys.argv[1])
os.sched_setaffinity(0, given["cores"])
package = Path(__file__).parents[1] / "samestep"
load_package = runpy.run_path(str(package / "worker/boot.py"))["load_package"]
load_package("samestep", package / "__init__.py")

from samestep.worker.files import Examples, job_from_json, load_weights  # noqa: E402

job, examples = job_from_json(given["job"]), Examples(**given["examples"])
adapter = load_package("adapter", Path(given["folder"], "adapter.py"))
adapter.prepare(job)
steps = examples.count // job.batch_size
count = steps * job.batch_size
trainer = adapter.trainer(job, load_weights(given["weights"]), examples.read(0, count), examples.read_labels()[:count])
trainer.train(0, 1)
trainer.train(1, 10)

epochs = []
while sum(epochs) < 1:
    began = time.perf_counter()
    trainer.train(0, steps)
    epochs.append(time.perf_counter() - began)
print(sorted(epochs)[len(epochs) // 2] / steps)
