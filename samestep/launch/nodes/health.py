"""Finds the node that is at fault. Several engines would wait for it for ever, and the others blame themselves."""

import signal
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from samestep.errors import Failed, NoTiming, Unavailable, Unsupported
from samestep.launch.diagnosis import explain
from samestep.launch.nodes.node import Beat, Event, Node

IDLE = 0.05  # of a core
QUIET = 0.1  # of the usual bytes a second; the signs of life go on crossing the link


@dataclass(frozen=True)
class Pace:
    """How the last block of steps went."""

    step_seconds: float
    bytes_per_second: float


def names(nodes: Iterable[Node], joint: str = "and") -> str:
    return f" {joint} ".join(map(str, nodes))


def check(nodes: Sequence[Node], patience: float) -> None:
    """Raise Failed if a node is silent, stopped or cut off."""
    slow = "if it is only slow, raise --patience"
    if silent := [node for node in nodes if time.monotonic() - node.heard > patience]:
        state = "frozen or cut off" if silent[0].beats else "unreachable"
        raise Failed(f"no sign of life from {names(silent)} for {patience:g} s, so it is {state}; {slow}")
    for node in nodes:
        if (beats := _last(node, patience)) and all(beat.stopped for beat in beats):
            raise Failed(f"{node} is frozen: its worker has been stopped for {patience:g} s")
    # A silent node takes no connections either, and is named above a moment later.
    if all(node.beats and time.monotonic() - node.heard < patience / 2 for node in nodes):
        gaps = [({node.number, other}, gap) for node in nodes for other, gap in node.beats[-1].gaps]
        if any(gap > patience for _, gap in gaps):
            cuts = [pair for pair, gap in gaps if gap > patience / 2]  # the nodes don't all notice at once
            worst = max(reversed(nodes), key=lambda node: sum(node.number in cut for cut in cuts))
            others = names(node for node in nodes if {node.number, worst.number} in cuts)
            raise Failed(f"{worst} has been cut off from {others} for {patience:g} s; check the link and any firewall")


def check_progress(waiting: Sequence[Node], began: float, pace: Pace, patience: float) -> None:
    """Raise Failed if steps no longer cross the link, and a node isn't even computing."""
    span, hung = patience + pace.step_seconds, []
    for node in waiting:
        if not (beats := _last(node, span)) or beats[0].time < began or any(beat.stopped for beat in beats):
            return
        if beats[-1].sent - beats[0].sent > QUIET * pace.bytes_per_second * span:
            return
        if beats[-1].busy - beats[0].busy < IDLE * span:
            hung.append(node)
    if hung:
        raise Failed(f"{names(hung, 'or')} hangs: it has neither computed nor sent a step for {span:.0f} s")


def _last(node: Node, seconds: float) -> list[Beat]:
    """The beats that span that time, or none if the node is younger."""
    beats = []
    for beat in reversed(node.beats.copy()):
        beats.append(beat)
        if beats[0].time - beat.time >= seconds:
            return beats[::-1]
    return []


def blame(events: Sequence[Event]) -> NoTiming:
    """Of the bad news from several nodes, the cause: a death comes before the errors that it gives the others."""
    event = min(events, key=lambda event: (event.kind != "lost", event.value != -signal.SIGKILL))
    node, said = event.node, event.node.said()
    last = said.strip().rpartition("\n")[2]
    if event.kind == "lost" and not node.beats:
        # What stands before the last colon is mostly the host's name.
        cause = last.rpartition(": ")[2].rstrip(".") or "its launcher ended"
        return Failed(f"{node} is unreachable: {cause}; it needs a login without a prompt, and python3")
    if event.kind == "lost":
        return Failed(
            f"{node} died: the connection to it ended" + (f" after: {last.rpartition(': ')[2]}" if last else "")
        )
    if event.kind == "error":
        return Failed(f"{node}: {event.value}")
    if event.kind == "exited":
        how = (
            f"was killed by {signal.Signals(-event.value).name}"
            if event.value < 0
            else f"exited with status {event.value}"
        )
        if event.value == -signal.SIGKILL:
            return Failed(f"{node} died: its worker {how}, perhaps for lack of memory")
        return _on(f"{node} died", explain(f"the worker {how}" + (f" after printing: {last}" if last else ""), said))
    if event.value["status"] == "crashed":
        return _on(node, explain(event.value["error"], said))
    return {each.status: each for each in (Unavailable, Unsupported, Failed)}[event.value["status"]](
        event.value["error"]
    )


def _on(where: object, error: NoTiming) -> NoTiming:
    """Never OutOfMemory, whose search for a batch that fits would keep the hosts for minutes."""
    return (Unavailable if isinstance(error, Unavailable) else Failed)(f"{where}: {error}")
