"""The user's own module after PyTorch's tuning guide: channels last, a fused optimizer, and data without a loader."""

from pathlib import Path

import torch

from samestep.worker.boot import load_package

real = load_package("real_torch", Path(__file__).resolve().parents[3] / "frameworks" / "torch" / "adapter.py")
prepare = real.prepare


class ByHand(real.Stock):
    def feed(self, examples):
        super().feed(examples)
        self.examples = [
            each.to(memory_format=torch.channels_last) if each.ndim == 4 else each for each in self.examples
        ]

    def batches(self, start, steps):
        return ([each[self.job.rows(batch)] for each in self.examples] for batch in range(start, start + steps))


def trainer(job, weights, examples):
    model = real.Original(job, weights)
    for each in model.users.parameters():
        each.data = each.data.to(memory_format=torch.channels_last) if each.ndim == 4 else each.data
    own = ByHand(job, model, examples)
    own.optimizer.param_groups[0]["fused"] = True
    return own
