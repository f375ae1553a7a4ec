"""`samestep env list|install|remove`."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from samestep import cache
from samestep.environments.installing import Environment, environments_folder, folder_bytes, installation
from samestep.environments.integrity import is_whole
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput, NoTiming
from samestep.report.terminal.console import make_console, make_table
from samestep.results.units import duration, plural, size
from samestep.run.plan import Options, choose_installations, values


@dataclass(frozen=True)
class Installed:
    folder: Path
    name: str
    device: str
    other_version: str  # than the pinned one
    source: str  # the framework's folder
    seconds: float | None
    added: tuple[str, ...]  # by --with

    @classmethod
    def at(cls, folder: Path) -> "Installed":
        name, device, _ = folder.name.rsplit("-", 2)
        record = installation(folder)
        noted = record.get("other_version", ""), record.get("source", name), record.get("install_seconds")
        return cls(folder, name, device, *noted, tuple(record.get("added", ())))

    @property
    def label(self) -> str:
        return f"{self.name}=={self.other_version}" if self.other_version else self.name

    @property
    def state(self) -> str:
        """Outdated where no run would choose it: the pins or the Python have changed, or the adapter is gone."""
        if not (cache.is_built(self.folder) and is_whole(self.folder)):
            return "incomplete"
        for source in (self.name, self.source):
            try:
                framework = replace(load_framework(source + self.label.removeprefix(self.name)), packages=self.added)
                for state, distributed in (("current", False), ("current, for --nodes", True)):
                    if Environment(framework, self.device, distributed).folder == self.folder:
                        return state + "".join(f", with {each}" for each in self.added)
            except (BadInput, NoTiming):
                continue
        return "outdated"


def main(given: Options) -> int:
    return {"list": _list, "install": _install, "remove": _remove}[given["action"]](given)


def _selected(given: Options) -> list[Installed]:
    """By name alone, because an adapter's folder may be gone. A name without a version selects every version."""
    names, devices = {Path(choice).name for choice in values(given, "framework")}, values(given, "device")
    return [
        each
        for each in map(Installed.at, filter(Path.is_dir, sorted(environments_folder().glob("*-*-*"))))
        if (not names or names & {each.name, each.label})
        and (not devices or each.device in devices)
        and not (given["outdated"] and each.state.startswith("current"))
    ]


def _list(given: Options) -> int:
    console, selected = make_console(), _selected(given)
    if not selected:
        console.print(f"No such environment is in {environments_folder()}", soft_wrap=True)
        return 0
    sizes = [folder_bytes(each.folder) for each in selected]
    table = make_table(["framework", "device", "state", "folder"], ["size", "took"])
    for each, count in zip(selected, sizes, strict=True):
        took = duration(each.seconds) if each.seconds else ""
        table.add_row(each.label, each.device, each.state, each.folder.name, size(count), took)
    console.print(table)
    console.print(f"{size(sum(sizes))} in {environments_folder()}", soft_wrap=True)
    return 0


def _install(given: Options) -> int:
    statuses = set()
    for framework, device in choose_installations(given, ["cpu"]):
        try:
            python = Environment(framework, device).install(lambda text: print(text, file=sys.stderr))
        except NoTiming as error:
            print(f"{framework.label} {device}: {error.status}: {error}")
            statuses.add(error.status)
        else:
            print(f"{framework.label} {device}: {python}")
            statuses.add("ok")
    return 1 if "failed" in statuses else 0 if "ok" in statuses else 2


def _remove(given: Options) -> int:
    if not (given["framework"] or given["outdated"] or given["all"]):
        raise BadInput("say what to remove: --framework NAME, --outdated or --all")
    if not (selected := _selected(given)) and given["framework"]:
        raise BadInput("no such environment is installed; see `samestep env list`")
    total = sum(folder_bytes(each.folder) for each in selected)
    for each in selected:
        cache.discard(each.folder)
    print(f"Removed {plural(len(selected), 'environment')} of {size(total)}. `uv cache clean` frees uv's own copies.")
    return 0
