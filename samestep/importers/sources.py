"""What `--model` or a model file's `source` names, and the importer that reads it."""

import ast
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from samestep.errors import BadInput
from samestep.importers.imported import Imported
from samestep.launch.launchers import Announce, Places

_PICKLED = "holds pickled code or weights alone, and samestep opens neither"
_FUNCTION = "write a function that builds the model and loads the file, and give FILE.py:FUNCTION"
REFUSED = {
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".bin", ".pkl", ".pickle", ".pt2"), f"{_PICKLED}; {_FUNCTION}"),
    ".safetensors": f"holds weights without their model; {_FUNCTION}",
    **dict.fromkeys((".h5", ".hdf5"), "is in Keras's old format, which may hold code; save the model as .keras"),
    ".ipynb": "is a notebook; put a function that returns (model, inputs, targets) into a .py file",
}


@dataclass(frozen=True)
class Source:
    file: Path
    function: str = ""
    folder: Path = field(default_factory=Path.cwd)  # in which the user's code runs
    packages: tuple[str, ...] = ()  # that it needs, as lines of a requirements file
    sizes: Mapping[str, int] = field(default_factory=dict)  # for the axes that a file leaves open, by name
    loss: str = ""  # where a model file names one

    @property
    def name(self) -> str:
        return ".".join(filter(None, [self.file.stem, self.function]))


Importer = Callable[[Source, Places, Announce], Imported]


def find_source(text: str, folder: Path) -> Source | None:
    """None if the text names no kind of file that is imported."""
    name, _, function = text.rpartition(":") if ".py:" in text.lower() else (text, "", "")
    file = (folder / Path(name).expanduser()).absolute()
    if (suffix := file.suffix.lower()) in REFUSED:
        raise BadInput(f"{file.name} {REFUSED[suffix]}")
    if suffix not in IMPORTERS:
        return None
    if not file.is_file():
        raise BadInput(f"there is no file {name}")
    if suffix == ".py" and not function.isidentifier():
        raise BadInput(f"name the function that returns (model, inputs, targets), as in {name}:make")
    return Source(file, function, folder.absolute())


def requirement(text: str, folder: Path) -> str:
    """A package as pip names it. One in a folder is installed as editable, so that edits to it count."""
    if "/" in text and (own := folder / Path(text).expanduser()).exists():
        return ("-e " if own.is_dir() else "") + own.resolve().as_uri()
    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise BadInput(f"{text!r} is no package; give a name, NAME==VERSION, or a folder such as ./mine") from None


def imported_modules(source: Source) -> set[str]:
    """The top-level names that the file imports, or the user's modules that it imports do. Nothing is run."""
    names, seen, waiting = set(), {source.file}, [source.file]
    while waiting:
        file, wanted = waiting.pop(), list[str]()
        with contextlib.suppress(SyntaxError, ValueError, OSError):  # the worker will say what is wrong with it
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    wanted += [each.name for each in node.names]
                elif isinstance(node, ast.ImportFrom):
                    wanted += [node.module or "", *(f"{node.module or ''}.{each.name}" for each in node.names)]
        names |= {each.partition(".")[0] for each in wanted}
        roots = {source.folder, *list(file.parents)[:3]}
        stems = {root.joinpath(*each.split(".")) for root in roots for each in wanted if each}
        own = {each for stem in stems for each in (Path(f"{stem}.py"), stem / "__init__.py") if each.is_file()}
        waiting += own - seen
        seen |= own
    return names


def _function(source: Source, places: Places, announce: Announce) -> Imported:
    """Code that imports Keras or TensorFlow is taken to make a Keras model, and any other a PyTorch module."""
    from samestep.importers.running import import_in_worker

    keras = not imported_modules(source).isdisjoint({"keras", "tensorflow", "keras_hub"})
    return import_in_worker(source, "tensorflow" if keras else "torch", places, announce)


def _keras_file(source: Source, places: Places, announce: Announce) -> Imported:
    from samestep.importers.running import import_in_worker

    return import_in_worker(source, "tensorflow", places, announce)


def _onnx_file(source: Source, places: Places, announce: Announce) -> Imported:
    from samestep.importers.onnx.importing import import_onnx

    return import_onnx(source.file, source.sizes, source.loss)


IMPORTERS: dict[str, Importer] = {".py": _function, ".keras": _keras_file, ".onnx": _onnx_file}
