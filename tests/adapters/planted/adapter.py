"""The real PyTorch adapter's stock loop, with the one fault that the recipe names."""

from dataclasses import replace

import numpy as np
import torch

from samestep import catalog
from samestep.worker.boot import load_package

real = load_package("real_torch_adapter", catalog.frameworks()["torch"] / "adapter.py")
prepare, predictor = real.prepare, real.predictor


def trainer(job, weights, inputs, labels):
    fault, job = job.recipe, replace(job, style="stock", recipe="")
    if fault == "learning-rate":
        job = replace(job, optimizer=replace(job.optimizer, learning_rate=1.01 * job.optimizer.learning_rate))
    elif fault == "no-momentum":
        job = replace(job, optimizer=replace(job.optimizer, momentum=0.0))
    elif fault == "secret-bf16":
        job = replace(job, precision="bf16")
    elif fault == "first-token":
        inputs = inputs[:, 1:].copy()
    elif fault == "half-batch":
        inputs[1::2], labels[1::2] = inputs[::2], labels[::2]
    elif fault == "swapped-gates":
        swap_gates(weights)
    stock = real.trainer(job, weights, inputs, labels)
    if plant := AFTER_BUILDING.get(fault):
        plant(stock)
    return stock


def find(stock, kind):
    return next(module for module in stock.model.modules() if isinstance(module, kind))


def swap_gates(weights):
    for role, tensor in weights["lstm_1"].items():
        i, f, g, o = np.split(tensor, 4, axis=-1)
        weights["lstm_1"][role] = np.concatenate([o, f, g, i], axis=-1)
    return weights


def swapped_gates(stock):
    export = stock.weights
    stock.weights = lambda: swap_gates(export())


def overwritten_rows(stock):
    def keep_last(module, arguments, output):
        tokens = arguments[0].flatten().cpu().numpy()
        _, from_end = np.unique(tokens[::-1], return_index=True)
        last = torch.zeros(len(tokens))
        last[len(tokens) - 1 - from_end] = 1
        output.register_hook(lambda gradient: gradient * last.reshape(*output.shape[:2], 1).to(gradient))

    find(stock, torch.nn.Embedding).register_forward_hook(keep_last)


def cut_short(stock):
    lstm = find(stock, torch.nn.LSTM)
    whole = lstm.forward

    def forward(x):
        with torch.no_grad():
            _, state = whole(x[:, :-40])
        return whole(x[:, -40:], state)

    lstm.forward = forward


def skipped_step(stock):
    train = stock.train

    def skipping(start, steps):
        if steps == 1:
            return train(start, 1)
        total = train(start, steps - 1) * (steps - 1)
        rate, stock.optimizer.param_groups[0]["lr"] = stock.optimizer.param_groups[0]["lr"], 0
        total += train(start + steps - 1, 1)
        stock.optimizer.param_groups[0]["lr"] = rate
        return total / steps

    stock.train = skipping


def dropped_late_step(stock):
    train = stock.train
    stock.train = lambda start, steps: (
        train(start, steps)
        if steps <= 500
        else (499 * train(start, 499) + (steps - 500) * train(start + 500, steps - 500)) / (steps - 1)
    )


def lazy_adam(stock):
    table, step = find(stock, torch.nn.Embedding).weight, stock.optimizer.step

    @torch.no_grad()
    def lazy():
        absent = (table.grad == 0).all(1)
        kept = table[absent]
        step()
        table[absent] = kept

    stock.optimizer.step = lazy


def unbiased_variance(stock):
    export = stock.weights

    def unbiased():
        weights = export()
        weights["batch_norm_1"]["variance"] *= stock.job.batch_size / (stock.job.batch_size - 1)
        return weights

    stock.weights = unbiased


AFTER_BUILDING = {
    "summed-loss": lambda stock: setattr(stock.loss_fn, "reduction", "sum"),
    "frozen-embedding": lambda stock: find(stock, torch.nn.Embedding).requires_grad_(False),
    "second-bias": lambda stock: find(stock, torch.nn.LSTM).bias_hh_l0.requires_grad_(True),
    "swapped-gates": swapped_gates,
    "overwritten-rows": overwritten_rows,
    "cut-short": cut_short,
    "skipped-step": skipped_step,
    "dropped-late-step": dropped_late_step,
    "lazy-adam": lazy_adam,
    "unbiased-variance": unbiased_variance,
}
