"""Faults in which steps are taken, and on what. The first three steps of most of them are right."""

import copy
from dataclasses import replace

import numpy as np


class Honest:
    def __init__(self, inner, job, examples):
        self.inner, self.job, self.examples = inner, job, examples
        self.taken = self.long_calls = self.feeds = self.loads = 0
        self.dropping, self.loss = True, 0.0

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def batches(self, start, steps):
        return range(start, start + steps)

    def train(self, start, steps):
        self.long_calls += steps > 3
        if losses := [self.inner.train(batch, 1) for batch in self.batches(start, steps)]:
            self.loss = np.mean(losses)
        self.taken += steps
        return self.loss

    def use_dropout(self, on):
        self.dropping = on
        self.inner.use_dropout(on)


def taking(choose):
    """`choose(trainer, batches)` gives the batches on which steps are really taken."""
    return type(
        "Skipping", (Honest,), {"batches": lambda self, start, steps: choose(self, range(start, start + steps))}
    )


def with_shifted_labels(examples):
    return examples | {"labels": np.roll(examples["labels"], 1, 0)}


class WrongAfterSomeFeeds(Honest):
    def feed(self, examples):
        self.feeds += 1
        self.inner.feed(examples if self.feeds % 2 else with_shifted_labels(examples))


class DeafToFeeds(Honest):
    def feed(self, examples):
        pass


class WrongAfterLoading(Honest):
    """Right for the verification's weights, and wrong once it has been given those that it is timed from."""

    def load(self, state):
        self.loads += 1
        self.inner.load(state)
        if self.loads == 2:
            self.inner.feed(with_shifted_labels(self.examples))


class WrongWithDropout(Honest):
    def use_dropout(self, on):
        self.inner.use_dropout(on)
        self.inner.feed(with_shifted_labels(self.examples) if on else self.examples)


class NoDropout(Honest):
    def use_dropout(self, on):
        self.inner.use_dropout(False)


class Forgetful(Honest):
    """It reports every loss rightly, but after 20 steps it drops each update."""

    def train(self, start, steps):
        before, loss = copy.deepcopy(self.inner.state()), super().train(start, steps)
        if self.taken > 20:
            self.inner.load(before)
        return loss


class LazyAdam(Honest):
    def train(self, start, steps):
        before, loss = copy.deepcopy(self.inner.state()), super().train(start, steps)
        after, table = copy.deepcopy(self.inner.state()), "embedding_1.table"
        absent = np.setdiff1d(
            np.arange(len(before.weights[table])), self.examples["inputs"][self.job.rows(start, steps)]
        )
        after.weights[table][absent] = before.weights[table][absent]
        self.inner.load(replace(after, steps=self.taken))
        return loss


FAULTS = {
    "half_of_long_blocks": taking(lambda self, block: block[::2] if len(block) > 2 else block),
    "sixteen_a_call": taking(lambda self, block: block[:16]),
    "skipped_step": taking(lambda self, block: block[:-1] or block),
    "dropped_late_step": taking(lambda self, block: [*block[:499], *block[500:]]),
    "every_other_long_call": taking(lambda self, block: block[: 3 if self.long_calls % 2 else None]),
    "skips_after_a_while": taking(lambda self, block: block[:: 2 if self.taken > 12 else 1]),
    "skips_with_dropout": taking(lambda self, block: block[:: 2 if self.dropping else 1]),
    "stops_learning": taking(lambda self, block: block if self.taken < 20 else []),
    "early_batches": taking(lambda self, block: [batch % 3 for batch in block]),
    "early_batches_when_timed": taking(lambda self, block: [batch % 3 if self.taken > 3 else batch for batch in block]),
    "one_batch_a_call": taking(lambda self, block: [block[0]] * len(block)),
    "blocks_from_the_start": taking(lambda self, block: range(len(block)) if len(block) > 2 else block),
    "backwards": taking(lambda self, block: block[::-1]),
    "wrong_after_some_feeds": WrongAfterSomeFeeds,
    "deaf_to_feeds": DeafToFeeds,
    "wrong_after_loading": WrongAfterLoading,
    "wrong_with_dropout": WrongWithDropout,
    "no_dropout": NoDropout,
    "forgetful": Forgetful,
    "lazy_adam": LazyAdam,
}
