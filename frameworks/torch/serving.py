"""Predictors: the eager module, or the same compiled with its weights frozen."""

import torch

from samestep.worker.contract import Array, Job, Predictor, Tensors

from .fused import Compilable, Fused
from .model import Model
from .operators import Operators
from .training import DEVICES, as_tensor, mixed_precision, require_compiler


def graph_predictor(job: Job, weights: Tensors) -> Predictor:
    device, names, compiles = DEVICES[job.device], job.graph.inputs, job.recipe == "frozen"
    table = Operators() if job.style == "stock" else Compilable(device) if compiles else Fused()
    forward = model = Model(job, table, weights)
    if compiles:
        require_compiler(job)
        torch.compiler.reset()  # an earlier program has other weights frozen into it
        # Only what a module has registered is frozen.
        for number, (name, tensor) in enumerate(model.tensors.items()):
            model.tensors[name] = torch.nn.Parameter(tensor, requires_grad=False)
            model.register_parameter(str(number), model.tensors[name])
        forward = torch.compile(model, dynamic=False)

    @torch.inference_mode()
    def predict(batch: Tensors) -> list[Array]:
        with mixed_precision(job):
            outputs = forward(*(as_tensor(batch[name]).to(device) for name in names))
        return [(each.float() if each.is_floating_point() else each).numpy(force=True) for each in outputs]

    return predict
