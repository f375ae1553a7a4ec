"""Calls the user's function, and notes every file on which its result may depend."""

from __future__ import annotations

import importlib
import importlib.util
import os
import random
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from samestep.errors import BadInput, unknown
from samestep.worker.contract import Origin

RETURN = "return (model, inputs, targets), where inputs is a tuple or a dict with one batch"
MOST_NAMED = 20
_OWN_CODE = str(Path(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))


def call(origin: Origin) -> tuple[Any, tuple[Any, ...] | dict[str, Any], Any]:
    """The model, its inputs and its targets, which may be None. Seed the framework first. Raises BadInput."""
    random.seed(0)
    np.random.seed(0)
    with explained():
        module = _module(origin)
        if not callable(function := getattr(module, origin.function, None)):
            own = [name for name, each in vars(module).items() if getattr(each, "__module__", "") == module.__name__]
            raise unknown("function", origin.function, [name for name in own if name[0].islower()] or ["none"])
        made = function()
    if not isinstance(made, tuple | list) or len(made) not in (2, 3):
        size = f" of {len(made)}" if isinstance(made, tuple | list) else ""
        raise BadInput(f"it returns a {type(made).__name__}{size}, but should {RETURN}")
    model, inputs, targets = (*made, None)[:3]
    if isinstance(inputs, Mapping):
        return model, dict(inputs), targets
    return model, tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), targets


def _module(origin: Origin) -> Any:
    """Imported as the user's own scripts would: from their working folder, and as part of its package."""
    file = Path(origin.file)
    if not (file.is_file() and Path(origin.folder).is_dir()):
        raise BadInput(f"there is no {file.name} where this worker runs; put it at the same path on every host")
    os.chdir(origin.folder)
    sys.argv[:], root = [file.name], file.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    sys.path[:0] = [each for each in dict.fromkeys(map(str, (root, origin.folder))) if each not in sys.path]
    name = ".".join(file.relative_to(root).with_suffix("").parts)
    if root == file.parent and ("." in name or name in sys.modules or name in sys.stdlib_module_names):
        name = "_samestep_model"
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return importlib.import_module(name)


@contextmanager
def explained(doing: str = "") -> Iterator[None]:
    """Whatever the user's code raises becomes BadInput, with their own source line."""
    try:
        yield
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        place = source_line(reversed(traceback.extract_tb(error.__traceback__)))
        if isinstance(error, ModuleNotFoundError) and error.name:
            package = error.name.partition(".")[0]
            raise BadInput(
                f"the module {error.name} is missing{place}; add its package, as in `--with {package}`, "
                "or name an interpreter that has it with --python"
            ) from None
        said = str(error).strip().partition("\n")[0][:300]
        advice = "; add the package that it needs with --with" if isinstance(error, ImportError) else ""
        raise BadInput(f"{doing}{type(error).__name__}: {said}{place}{advice}") from None


def refuse(operators: Iterable[str]) -> None:
    """Raises BadInput if there are any, and names them all at once."""
    if named := list(dict.fromkeys(operators)):
        named[MOST_NAMED:] = [f"and {len(named) - MOST_NAMED} more"] * (len(named) > MOST_NAMED)
        raise BadInput(
            "these can't be imported; write them with the operators that docs/importing.md lists:\n  "
            + "\n  ".join(named)
        )


def source_line(frames: Iterable[traceback.FrameSummary], libraries: Sequence[str] = ()) -> str:
    """The first line that is the user's own or, if `libraries` are named, that of another installed package."""

    def counts(file: str) -> bool:
        package = file.partition("site-packages/")[2].partition("/")[0]
        if package:
            return bool(libraries) and package not in (*libraries, "samestep")
        return Path(file).is_file() and not file.startswith((*_OWN_CODE, *sys.modules["_samestep_adapter"].__path__))

    frame = next((each for each in frames if counts(each.filename)), None)
    return f", at {Path(frame.filename).name}:{frame.lineno} `{(frame.line or '').strip()}`" if frame else ""


class Reads:
    """The files that this process has imported or opened since."""

    def __init__(self) -> None:
        self.opened: set[str] = set()
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self.opened.add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100

    def files(self) -> list[str]:
        modules = (object.__getattribute__(each, "__dict__") for each in list(sys.modules.values()) if each)
        found = {file for each in modules if isinstance(file := each.get("__file__"), str)} | self.opened
        found = {each for each in found if not each.startswith(("/proc/", "/sys/", "/dev/", os.environ["TMPDIR"]))}
        # safetensors and HDF5 open their files where Python can't see it.
        folders = {Path(each).parent for each in found if not each.startswith(_OWN_CODE)} | {Path.cwd()}
        unseen = {
            str(file) for each in folders for suffix in ("safetensors", "h5") for file in each.glob(f"*.{suffix}")
        }
        # A new file in the user's folders would take the place of a module that came from elsewhere.
        tops = {name.partition(".")[0] for name in sys.modules}
        own = [each for each in sys.path if not each.startswith(_OWN_CODE)]
        rivals = {f"{each}/{top}{end}" for each in own for top in tops for end in (".py", "/__init__.py")}
        return sorted(each for each in found | unseen | rivals if each.startswith("/") and not each.endswith(".pyc"))
