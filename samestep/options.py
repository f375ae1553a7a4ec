"""The options of `pytest benchmarks/` and of the `samestep` command, declared once for both, and their values."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from samestep.errors import BadInput, unknown

Options = Mapping[str, Any]
"""By `Option.name`: nothing, one value, or a list of values; text may hold several, separated by commas."""

STYLES = ("original", "compiled", "stock", "tuned")
DEVICES = ("cpu", "gpu")
PRECISIONS = ("fp32", "tf32", "bf16")
DEFAULT_MODELS = ("lr", "lstm", "lenet")
DEFAULT_THREADS = (1, 2, 4, 8)
SERVED_BATCHES = (1, 32)
LARGEST = {"repeat": 100, "epochs": 100_000, "threads": 10_000, "nodes": 10_000, "batch_size": 10**8, "calls": 10**6}


@dataclass(frozen=True)
class Option:
    flag: str
    metavar: str | None  # None for a switch
    help: str
    repeatable: bool = False
    nargs: str | None = None  # "?" if the value may be left out, "+" if several may follow

    @property
    def name(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")

    def declare(self, add: Callable[..., Any]) -> None:
        """`add` is argparse's `add_argument` or pytest's `addoption`. Values stay text until a plan is made."""
        if self.metavar is None:
            add(self.flag, action="store_true", help=self.help)
        elif self.nargs == "?":
            add(self.flag, nargs="?", const=True, metavar=self.metavar, help=self.help)
        elif self.nargs == "+":
            add(self.flag, action="extend", nargs="+", metavar=self.metavar, help=self.help)
        else:
            add(
                self.flag,
                action="append" if self.repeatable else "store",
                metavar=self.metavar,
                help=self.help,
            )


FRAMEWORK = Option("--framework", "NAME", "a framework's name, NAME==VERSION or folder (default: all)", repeatable=True)
MODEL = Option(
    "--model", "NAME", "a name, FILE.py:FUNCTION, or a TOML, Keras or ONNX file (default: lr, lstm, lenet)", True
)
WITH = Option("--with", "PACKAGE", "add this package to the environment in which your model's code runs", True)
DATA = Option("--data", "NAME", "a dataset's name, file or folder (default: the model's own)", repeatable=True)
LABEL = Option("--label", "COLUMN", "the label column's name or position (default: label, class, target or the last)")
DEVICE = Option("--device", "DEVICE", "cpu or gpu (default: cpu)", repeatable=True)
PYTHON = Option(
    "--python", "NAME=PATH", "run this framework in an interpreter you have; twice, to compare two", repeatable=True
)
ENV = Option("--env", "NAME[=VALUE]", "give the workers this environment variable, such as CC", repeatable=True)
CONTAINER = Option("--container", None, "run the workers in the frameworks' images, through Docker or Podman")
DEADLINE = Option("--deadline", "SECONDS", "how long a worker may stay silent, beyond its arithmetic (default: 180)")

NODES = (
    Option("--nodes", "N", "machines that share each batch; emulated without --hosts (default: 1)", repeatable=True),
    Option("--hosts", "NAME", "run the nodes on these hosts, over ssh", repeatable=True),
    Option("--launcher", "PREFIX", "what starts a command on a host instead of ssh: 'srun -N1 -n1 -w {host}'"),
    Option("--link", "SPEED", "between emulated nodes: such as 10gbit, or none for no limit (default: 1gbit)"),
    Option("--patience", "SECONDS", "how long a node may be frozen or cut off (default: 15)"),
)

SELECT = (
    FRAMEWORK,
    MODEL,
    WITH,
    DATA,
    LABEL,
    Option(
        "--style", "STYLE", "stock, tuned, and for your own model original and compiled (default: all)", repeatable=True
    ),
    Option("--threads", "N", "physical cores (default: 1, 2, 4, 8, as far as the machine goes)", repeatable=True),
    DEVICE,
    Option("--precision", "NAME", "fp32, tf32 or bf16 (default: fp32)", repeatable=True),
    Option("--batch-size", "N", "examples at once (default: the model's own; for infer, 1 and 32)", repeatable=True),
    *NODES,
    PYTHON,
    ENV,
    CONTAINER,
    DEADLINE,
)
ONE_NODE = tuple(each for each in SELECT if each not in NODES)
EPOCHS = Option("--epochs", "N", "the length of the whole training (default: the model's own)")
RECIPE = Option("--recipe", "NAME", "use this recipe for tuned, where it fits, instead of a trial's winner")
RESUME = Option("--resume", None, "keep the finished cases of the same run that was cut short")
REPEAT = Option("--repeat", "N", "time each case in N processes, in shuffled passes (default: 1, more in doubt)")
RUN = (
    Option("--full", None, "measure every epoch instead of projecting from a sample"),
    REPEAT,
    EPOCHS,
    RECIPE,
    RESUME,
)
INFER = (
    Option("--max-latency", "MS", "name the case that serves the most examples with a p99 within this"),
    Option("--calls", "N", "time at least so many calls of each case (default: 1,000, or what 2 to 5 s allow)"),
    REPEAT,
    RECIPE,
    RESUME,
)
SERVING = Option("--infer", None, "serve the models instead of training them")
TRAIN = (
    EPOCHS,
    Option("--learning-rate", "RATE", "in place of the model's own"),
    Option("--seed", "N", "of the initial weights and of each epoch's order (default: 0)"),
    Option("--target", "ACCURACY", "also report the time to this test accuracy, such as 0.87"),
    Option("--output", "DIR", "where curves and final weights go (default: a new folder in trainings/)"),
    RECIPE,
    RESUME,
)
STORAGE = Option("--benchmark-storage", "DIR", "where runs are saved (default: .benchmarks)")
SAVING = (
    Option("--benchmark-compare", "RUN", "compare with a saved run (default: each case's baseline)", nargs="?"),
    Option("--benchmark-compare-fail", "LIMIT", "exit with 1 beyond this limit, such as median:10%%", nargs="+"),
    STORAGE,
    Option("--benchmark-save", "NAME", "the saved run's name (default: the time)"),
    Option("--benchmark-json", "FILE", "the same as --json"),
    Option("--benchmark-autosave", None, "always on"),
    Option("--benchmark-save-data", None, "always on"),
)
"""pytest-benchmark's options for saving and comparing, which mean the same to the `samestep` command."""


def refusal(flag: str) -> BadInput:
    """For any other of pytest-benchmark's options."""
    return BadInput(
        f"{flag} has no effect here: samestep times its own rounds in a worker (see --repeat and --full), "
        "and only `pytest benchmarks/` and `pytest-benchmark compare` draw pytest-benchmark's tables"
    )


def entries(given: Options, name: str) -> list[str]:
    """Whole, with their commas."""
    found = given.get(name)
    return list(map(str, [] if found is None else found if isinstance(found, list | tuple) else [found]))


def values(given: Options, name: str) -> list[str]:
    parts = [[text] if Path(text).exists() else text.split(",") for text in entries(given, name)]
    return list(dict.fromkeys(part.strip() for each in parts for part in each))


def choices(given: Options, name: str, valid: Sequence[str]) -> list[str]:
    chosen = list(dict.fromkeys(value.lower() for value in values(given, name)))
    for value in chosen:
        if value not in valid:
            raise unknown(name, value, valid)
    return chosen


def counts(given: Options, name: str) -> list[int]:
    if name in ("repeat", "epochs", "calls") and len(values(given, name)) > 1:
        raise BadInput(f"--{name} takes one number")
    for value in values(given, name):
        if not (value.isdecimal() and len(value) < 10 and 0 < int(value) <= LARGEST[name]):
            flag = name.replace("_", "-")
            raise BadInput(f"--{flag} takes whole numbers from 1 to {LARGEST[name]:,}, not {value!r}")
    return sorted({int(value) for value in values(given, name)})


def number(given: Options, name: str, most: float) -> float | None:
    if given.get(name) is None:
        return None
    try:
        value = float(given[name])
    except ValueError:
        value = math.nan
    if not 0 < value <= most:
        raise BadInput(f"--{name.replace('_', '-')} takes a number above 0 and up to {most:,.0f}, not {given[name]!r}")
    return value


def distinct(what: str, names: list[str], within: Sequence[object] = ()) -> None:
    keys = list(itertools.zip_longest(names, within))
    for key in keys:
        if keys.count(key) > 1:
            raise BadInput(f"two {what} are called {key[0]!r}, and their results would mix; rename one")
