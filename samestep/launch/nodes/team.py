"""A worker on every node, behind the calls of a single one."""

import io
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from samestep import cache
from samestep.environments.manifest import Framework
from samestep.errors import Failed
from samestep.launch.local import INHERITED, boot_command, setup_environment
from samestep.launch.nodes import shards
from samestep.launch.nodes.agent import chunks
from samestep.launch.nodes.group import Group
from samestep.launch.nodes.health import Pace
from samestep.launch.nodes.node import Node
from samestep.worker import boot
from samestep.worker.contract import Cluster, Setup
from samestep.worker.files import Examples, load_state, save_state

PACKAGE = Path(boot.__file__).parents[1]


class Team:
    """Stands in for a Channel. Files cross to and from the nodes, which share no folder with the driver."""

    def __init__(self, group: Group, framework: Framework, scratch: Path) -> None:
        self.group, self.nodes, self.framework, self.scratch = group, group.nodes, framework, scratch
        self.pace: Pace | None = None
        self.deadline = 0.0
        self.share = 0  # of a batch
        self.statistics: list[str] = []  # the weights that differ between nodes

    def spawn(self, setup: Setup, pythons: Sequence[str], cores: Sequence[Sequence[int]]) -> None:
        requests = {}
        for node, python, own in zip(self.nodes, pythons, cores, strict=True):
            self._copy(node, PACKAGE, "samestep", boot.files())
            self._copy(node, self.framework.folder, "framework", _visible_files(self.framework.folder))
            requests[node] = {
                "command": boot_command(python, own, _in_scratch(node, "samestep/worker/boot.py")),
                "inherited": INHERITED,
                "settings": {"HOME": f"{node.host.cache}/home"} | setup_environment(self.framework, setup),
            }
        self.group.ask("spawn", requests)

    def call(self, name: str, deadline: float, **arguments: Any) -> Any:
        self.deadline = deadline
        return getattr(self, f"_{name}")(**arguments)

    def _start(self, folder: str, setup: Setup) -> dict[str, Any]:
        started = self._results(
            "start", [{"folder": _in_scratch(each, "framework"), "setup": setup} for each in self.nodes]
        )
        self._check_versions([each["versions"] for each in started])
        if len(self.nodes) > 1:
            hosts = [node.host for node in self.nodes]
            addresses, ports = tuple(host.address for host in hosts), tuple(tuple(host.ports) for host in hosts)
            clusters = [Cluster(rank, addresses, ports, host.interface) for rank, host in enumerate(hosts)]
            self._results("join", [{"cluster": cluster} for cluster in clusters])
        return max(started, key=lambda each: each["seconds"])

    def _check_versions(self, versions: Sequence[Mapping[str, str]]) -> None:
        installed = []
        for own, packages in zip(versions, self._everywhere("packages"), strict=True):
            python = own["python"].rpartition(".")[0]  # distributions patch their Pythons at their own pace
            installed.append({f"Python {python}", f"{self.framework.name}=={own['version']}", *packages})
        for node, own_set in zip(self.nodes, installed, strict=True):
            if own_set != installed[0]:
                here, there = _some(own_set - installed[0]), _some(installed[0] - own_set)
                raise Failed(f"the versions differ: {node} has {here} where node 1 has {there}; install the same")

    def _packages(self) -> list[str]:
        return self._on_first("packages")

    def _peak_rss_bytes(self) -> int:
        return max(self._everywhere("peak_rss_bytes"))

    def _build(self, job: dict[str, Any], weights: str, examples: Examples, order: str) -> float:
        self.pace, self.share, self.statistics = None, job["batch_size"], list(job["graph"]["updates"])
        requests = [
            {"job": job, "weights": _sent(node, weights), "examples": self._examples(node, examples), "order": own}
            for node, own in zip(self.nodes, self._orders(order), strict=True)
        ]
        return max(self._results("build", requests))

    def _feed(self, order: str) -> float:
        return max(self._results("feed", [{"order": own} for own in self._orders(order)]))

    def _use_dropout(self, on: bool) -> None:
        self._results("use_dropout", [{"on": on}] * len(self.nodes))

    def _train(self, start: int, steps: int) -> dict[str, Any]:
        replies = self._replies("train", [{"start": start, "steps": steps}] * len(self.nodes), self.pace)
        blocks = [reply["result"] for reply in replies]
        seconds, sent = max(block["seconds"] for block in blocks), None
        if len(self.nodes) > 1:
            sent = round(statistics.fmean(reply["sent"] for reply in replies))
            self.pace = Pace(seconds / steps, sent / seconds)
        means = {name: statistics.fmean(block[name] for block in blocks) for name in ("loss", "busy")}
        return blocks[0] | means | {"seconds": seconds, "sent": sent}

    def _save(self, path: str) -> str:
        devices = self._results("save", [{"path": _in_scratch(node, "state")} for node in self.nodes])
        states = [load_state(self._fetch(node, "state", Path(path))) for node in self.nodes]
        save_state(path, shards.merged(states, self.statistics))
        return devices[0]

    def _load(self, path: str) -> None:
        self._results("load", [{"path": _sent(node, path)} for node in self.nodes])

    def _build_predictor(self, job: dict[str, Any], weights: str, onnx: bool) -> float:
        """Predictions are the first node's alone."""
        return self._on_first("build_predictor", job=job, weights=_sent(self.nodes[0], weights), onnx=onnx)

    def _predict(self, examples: Examples, path: str, class_axis: int | None) -> dict[str, float]:
        node = self.nodes[0]
        seconds = self._on_first(
            "predict", examples=self._examples(node, examples), path=_in_scratch(node, "outputs"), class_axis=class_axis
        )
        self._fetch(node, "outputs", Path(path))
        return seconds

    def _expect_requests(self, examples: Examples, rows: list[int] | None) -> None:
        self._on_first("expect_requests", examples=self._examples(self.nodes[0], examples), rows=rows)

    def _serve(self, seconds: float) -> dict[str, Any]:
        return self._on_first("serve", seconds=seconds)

    def _save_calls(self, path: str) -> None:
        self._on_first("save_calls", path=_in_scratch(self.nodes[0], "outputs"))
        self._fetch(self.nodes[0], "outputs", Path(path))

    def _examples(self, node: Node, examples: Examples) -> Examples:
        """On the node, where they stay for later runs. It gets all of them, because each epoch deals them anew."""
        files = {}
        for name, file in examples.files.items():
            files[name] = f"{node.host.cache}/examples/{cache.digest(file, Path(file).stat().st_mtime_ns)}.npy"
            if not self.group.ask_one(node, "exists", path=files[name]):
                node.write(files[name], chunks(Path(file)))
        return replace(examples, files=files)

    def _orders(self, order: str) -> list[str]:
        for rank, node in enumerate(self.nodes):
            content = io.BytesIO()
            np.save(content, shards.node_order(np.load(order), self.share, len(self.nodes), rank))
            node.write(_in_scratch(node, "order.npy"), [content.getvalue()])
        return [_in_scratch(node, "order.npy") for node in self.nodes]

    def _copy(self, node: Node, folder: Path, name: str, files: Sequence[Path]) -> None:
        for file in files:
            node.write(_in_scratch(node, f"{name}/{file.relative_to(folder)}"), chunks(file))

    def _fetch(self, node: Node, name: str, into: Path) -> Path:
        self.group.ask_one(node, "read", path=_in_scratch(node, name))
        into.write_bytes(node.received.getvalue())
        node.received.seek(0)
        node.received.truncate()
        return into

    def _on_first(self, name: str, **arguments: object) -> Any:
        return self._results(name, [arguments])[0]

    def _everywhere(self, name: str) -> list[Any]:
        return self._results(name, [{}] * len(self.nodes))

    def _results(self, name: str, arguments: Sequence[Mapping[str, object]]) -> list[Any]:
        self.group.settle()  # however long the files take, that is not the workers' time
        return [reply["result"] for reply in self._replies(name, arguments)]

    def _replies(self, name: str, arguments: Sequence[Mapping[str, object]], pace: Pace | None = None) -> list[Any]:
        """From as many nodes as there are arguments."""
        requests = {node: {"call": name, "arguments": own} for node, own in zip(self.nodes, arguments, strict=False)}
        return self.group.ask("call", requests, self.deadline, pace)


def _some(packages: set[str]) -> str:
    return ", ".join(sorted(packages)[:3]) or "nothing more"


def _in_scratch(node: Node, name: str) -> str:
    return str(PurePosixPath(node.host.scratch, name))


def _sent(node: Node, file: str) -> str:
    node.write(path := _in_scratch(node, "state"), chunks(Path(file)))
    return path


def _visible_files(folder: Path) -> list[Path]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return [
        file for file in files if not any(part.startswith((".", "__py")) for part in file.relative_to(folder).parts)
    ]
