"""Two verified workers that alternate short rounds, so that whatever the machine does, it does to both."""

import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from samestep.errors import Failed, NoTiming
from samestep.launch.channel import LocalChannel
from samestep.measure.measuring import Live, Measurement
from samestep.results.records import FEWEST_QUIET_ROUNDS, Result

ROUND_SECONDS = 0.04
PAIR_SECONDS = 2.0  # or as long as the two took to start, since a fresh pair tells more than further rounds
MOST_ROUNDS = 60


class Side(NamedTuple):
    measurement: Measurement
    recipe: str


class SideFailed(Failed):
    def __init__(self, side: Side, cause: NoTiming) -> None:
        super().__init__(str(cause))
        self.side, self.cause = side, cause


def take_turns(*sides: Side) -> list[Result]:
    """A result for each side, whose rounds were neighbours in time. Raises SideFailed."""
    order = random.sample(range(len(sides)), len(sides))  # starting first or second is no side's luck
    lives, began = dict[int, Live](), time.monotonic()

    @contextmanager
    def turn(index: int) -> Iterator[None]:
        try:
            yield
        except NoTiming as error:
            raise SideFailed(sides[index], error) from None
        channel = lives[index].started.worker.channel
        assert isinstance(channel, LocalChannel)
        channel.pause()  # or its idle threads would spin on the other's cores; the next call wakes it

    with ExitStack() as workers:
        for index in order:
            with turn(index):
                lives[index] = workers.enter_context(sides[index].measurement.live(sides[index].recipe, ROUND_SECONDS))
        end, rounds, results = time.monotonic() + min(PAIR_SECONDS, time.monotonic() - began), 0, []
        while rounds < 2 * FEWEST_QUIET_ROUNDS or (time.monotonic() < end and rounds < MOST_ROUNDS):
            for index in order[:: -1 if rounds % 2 else 1]:  # A B B A, so that a steady drift cancels
                with turn(index):
                    lives[index].wake()
                    lives[index].round()
            rounds += 1
        for index in range(len(sides)):
            with turn(index):
                results.append(lives[index].result())
        return results
