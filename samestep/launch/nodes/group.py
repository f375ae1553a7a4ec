"""A case's nodes together: asks them all at once, and watches over them while it waits."""

import math
import queue
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from samestep.errors import Failed, NoTiming
from samestep.launch.local import failure_log
from samestep.launch.nodes import health
from samestep.launch.nodes.node import PARTING_SECONDS, Event, Host, Node

PORTS = 3
GRACE_SECONDS = 1  # for the news of a death to catch up with the errors that it causes

Requests = Mapping[Node, Mapping[str, object]]


class Group:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.nodes: list[Node] = []
        self.events: queue.Queue[Event] = queue.Queue()

    def meet(self) -> None:
        """Learn who the nodes are, and check that each reaches every other."""
        for node, fields in zip(self.nodes, self.ask_all("describe", ports=PORTS), strict=True):
            node.host = msgspec.convert(fields, Host)
        peers = {node: (node.number, node.host.address, node.host.probe_port) for node in self.nodes}
        self.ask("watch", {node: {"peers": [peers[other] for other in peers if other != node]} for node in peers})

    def settle(self) -> None:
        """Wait until the nodes have every file that was queued for them."""
        self.ask_all("exists", path="/")

    def ask_all(self, request: str, **arguments: object) -> list[Any]:
        return self.ask(request, dict.fromkeys(self.nodes, arguments))

    def ask_one(self, node: Node, request: str, **arguments: object) -> Any:
        return self.ask(request, {node: arguments})[0]

    def ask(
        self, request: str, requests: Requests, deadline: float = math.inf, pace: health.Pace | None = None
    ) -> list[Any]:
        """The replies, in the order of the requests. With a `pace`, the nodes must keep on taking steps."""
        began, replies = time.monotonic(), {}
        for node, arguments in requests.items():
            node.ask(request, **arguments)
        while waiting := [node for node in requests if node not in replies]:
            with suppress(queue.Empty):
                event = self.events.get(timeout=min(1, self.patience / 10))
                if _is_bad(event):
                    raise self._blame(event)
                replies[event.node] = event.value
                continue
            health.check(self.nodes, self.patience)
            if pace:
                health.check_progress(waiting, began, pace, self.patience)
            if time.monotonic() - began > deadline:
                raise Failed(
                    f"no answer from {health.names(waiting)} to `{requests[waiting[0]].get('call', request)}` "
                    f"within {deadline:.0f} s; if it is only slow, raise --deadline"
                )
        return [replies[node] for node in requests]

    def close(self) -> None:
        for node in self.nodes:
            node.hang_up()
        deadline = time.monotonic() + PARTING_SECONDS
        for node in self.nodes:
            node.close(deadline)

    def anonymous(self, text: str, aliases: Sequence[str]) -> str:
        """With numbers in place of the hosts' names and addresses, and without their users' names."""
        names: dict[str, str] = {}
        for node, alias in zip(self.nodes, aliases, strict=False):
            user, _, host = alias.rpartition("@")
            known = [node.host.name, node.host.address] if hasattr(node, "host") else []
            names |= {user: "<user>"} | dict.fromkeys([host, *known], str(node))
        # A host may be called `a` or `2`. Such a name is replaced only where it stands as in an address.
        for name in sorted(filter(None, names), key=len, reverse=True):
            pattern = re.escape(name)
            if len(name) < 3 or name.isdigit():
                pattern = rf"(?:(?<=[@/\['\"]){pattern}|{pattern}(?=[@:]\S))"
            text = re.sub(rf"(?<![\w.-]){pattern}(?![\w-]| \d)", names[name], text)
        text = re.sub(r"(Connection (?:to|closed by|reset by)) (?!node|peer)\S+", r"\1 the host", text)  # from ssh
        return re.sub(r"(?<![\w.=])\d{1,3}(\.\d{1,3}){3}\b", "<address>", text)

    def _blame(self, first: Event) -> NoTiming:
        events, end = [first], time.monotonic() + GRACE_SECONDS
        with suppress(queue.Empty):
            while len({event.node for event in events}) < len(self.nodes):
                events.append(self.events.get(timeout=max(0, end - time.monotonic())))
        return health.blame([event for event in events if _is_bad(event)])


def _is_bad(event: Event) -> bool:
    return event.kind != "reply" or (isinstance(event.value, dict) and "error" in event.value)


@contextmanager
def open_group(
    prefixes: Sequence[Sequence[str]], aliases: Sequence[str], python: str, patience: float, scratch: Path, label: str
) -> Iterator[Group]:
    """An agent behind each prefix. What they printed is kept if the case gets no timing."""
    group = Group(patience)
    try:
        for number, prefix in enumerate(prefixes, start=1):
            group.nodes.append(Node(number, prefix, python, patience, scratch / f"node-{number}.log", group.events))
        group.meet()
        yield group
    except NoTiming as error:
        failure_log(label).write_text("".join(f"{node}:\n{node.said()}\n" for node in group.nodes if node.said()))
        raise type(error)(group.anonymous(str(error), aliases)) from None
    finally:
        group.close()
