"""Trains the model. README.md says where your data goes in."""

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import settings

if __name__ == "__main__" and not settings.ENVIRONMENT.items() <= os.environ.items():
    # The allocator and the thread pools read these, and count the cores, when a process starts.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: settings.SETUP["threads"]])
    os.execve(sys.executable, sys.orig_argv, os.environ | settings.ENVIRONMENT)

import numpy as np
from recipe import adapter
from recipe.description import Job, Optimizer, Setup, Tensors, graph_of

TRAINING, PREDICTING = graph_of("loss"), graph_of("predict")
BATCH = settings.BATCH_SIZE
WARM_UP = 2  # steps, which may compile


def make_trainer(weights: Tensors, examples: Tensors) -> Any:
    return adapter.trainer(_job(TRAINING), TRAINING.stored(weights), arranged(examples))


def make_predictor(weights: Tensors) -> Any:
    """A function from a batch of inputs by name to the list of its outputs."""
    return adapter.predictor(_job(PREDICTING), PREDICTING.stored(weights))


def _job(graph: Any) -> Job:
    return Job(**settings.SETUP, graph=graph, optimizer=Optimizer(**settings.OPTIMIZER), batch_size=BATCH)


def arranged(examples: Tensors) -> Tensors:
    """In the layout that the training step reads."""
    arrays = {}
    for name in TRAINING.inputs:
        array = own.apply(examples[name]) if (own := TRAINING.arrangements.get(name)) else examples[name]
        arrays[name] = np.ascontiguousarray(array.reshape(-1, *TRAINING.shape(name)[1:]))
    return arrays


def read_examples(file: Path) -> Tensors:
    examples = {}
    with np.load(file) as arrays:
        for name, wanted in settings.INPUTS.items():
            if name not in arrays:
                sys.exit(f"{file} has no array {name!r}; it needs {list(settings.INPUTS)}")
            array, shape = arrays[name], wanted["shape"]
            if [size for size in array.shape[1:] if size != 1] != [size for size in shape if size != 1]:
                sys.exit(f"in {file}, each example of {name!r} has the shape {array.shape[1:]}, not {shape}")
            array = array.reshape(-1, *shape)
            if array.dtype == np.uint8 and wanted.get("pixels"):
                array = (array / np.float32(255) - np.float32(wanted["pixels"][0])) / np.float32(wanted["pixels"][1])
            indices = array[array != settings.IGNORED] if wanted.get("ignoring") else array
            if "rows" in wanted and not np.isin(indices, np.arange(wanted["rows"])).all():
                sys.exit(f"in {file}, {name!r} must hold whole numbers from 0 to {wanted['rows'] - 1}")
            examples[name] = array.astype(wanted["dtype"])
    if len({len(each) for each in examples.values()}) > 1:
        sys.exit(f"the arrays of {file} have different numbers of examples")
    return examples


def made_up_examples(count: int) -> Tensors:
    random, examples = np.random.default_rng(0), {}
    for name, wanted in settings.INPUTS.items():
        shape, choices = (count, *wanted["shape"]), wanted.get("made_up")
        array = random.integers(choices[0], choices[1] + 1, shape) if choices else random.standard_normal(shape, "f")
        examples[name] = array.astype(wanted["dtype"])
    return examples


def epochs_of(examples: Tensors, seed: int) -> Iterator[Tensors]:
    """Each in a new order. The first examples of an epoch fill its last batch."""
    random, count = np.random.default_rng(seed), len(next(iter(examples.values())))
    while True:
        order = np.resize(random.permutation(count), count + -count % BATCH)
        yield {name: each[order] for name, each in examples.items()}


def score(weights: Tensors, examples: Tensors) -> dict[str, float]:
    predict, labels, sums = make_predictor(weights), examples["labels"], np.zeros(2)
    for start in range(0, len(labels), BATCH):
        rows, wanted = np.arange(start, start + BATCH) % len(labels), labels[start : start + BATCH]
        outputs = predict({name: examples[name][rows] for name in PREDICTING.inputs})[0][: len(wanted)]
        if settings.LOSS == "cross_entropy":
            terms = (outputs.argmax(settings.CLASS_AXIS) == wanted)[wanted != settings.IGNORED]
        else:
            outputs = outputs.reshape(wanted.shape)
            terms = (outputs > 0) == (wanted > 0.5) if "entropy" in settings.LOSS else np.abs(outputs - wanted)
        sums += terms.sum(), terms.size
    return {"test_accuracy" if "entropy" in settings.LOSS else "test_absolute_error": sums[0] / sums[1]}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an .npz of training examples (default: made-up ones, for timing)")
    parser.add_argument("--test", type=Path, help="an .npz of examples on which to score the trained model")
    parser.add_argument("--epochs", type=int, default=settings.EPOCHS)
    parser.add_argument("--steps", type=int, help="in the place of --epochs")
    parser.add_argument("--seed", type=int, default=0, help="of each epoch's order")
    parser.add_argument("--weights", type=Path, default=Path(__file__).with_name("weights.npz"), help="to start from")
    parser.add_argument("--save", type=Path, help="a new .npz for the trained weights")
    given = parser.parse_args()
    if min(given.epochs, 1 if given.steps is None else given.steps) < 1:
        parser.error("--epochs and --steps are at least 1")
    if given.save and (given.save.exists() or given.save.suffix != ".npz" or not given.save.parent.is_dir()):
        parser.error("--save takes an .npz that doesn't exist yet, in a folder that does")
    if given.test and not settings.LOSS:
        parser.error("--test needs labels, and this model computes its own loss")
    return given


def main() -> None:
    given = parse_arguments()
    examples = read_examples(given.data) if given.data else made_up_examples(settings.MADE_UP_BATCHES * BATCH)
    test, weights = given.test and read_examples(given.test), dict(np.load(given.weights))
    batches = math.ceil(len(next(iter(examples.values()))) / BATCH)
    steps, epochs = given.steps or given.epochs * batches, epochs_of(examples, given.seed)

    adapter.prepare(Setup(**settings.SETUP))
    trainer, done, seconds, timed, losses = make_trainer(weights, next(epochs)), 0, 0.0, 0, 0.0
    while done < steps:
        if not (start := done % batches) and done:
            losses = 0.0
            if given.data:
                trainer.feed(arranged(next(epochs)))
        count, began = 1 if done < WARM_UP else min(batches - start, steps - done), time.perf_counter()
        losses += trainer.train(start, count) * count
        if done >= WARM_UP or steps <= WARM_UP:
            seconds, timed = seconds + time.perf_counter() - began, timed + count
        done, loss = done + count, losses / (start + count)
        if given.data and not done % batches:
            print(f"epoch {done // batches}: loss {loss:.4f}", flush=True)

    weights |= TRAINING.as_in_model(trainer.state().weights)
    if given.save:
        np.savez(given.save, **weights | {alias: weights[name] for alias, name in settings.SHARED_WEIGHTS.items()})
    scores = score(weights, test) if test else {}
    print(json.dumps({"steps": steps, "ms_per_step": 1000 * seconds / timed, "loss": loss, **scores}))


if __name__ == "__main__":
    main()
