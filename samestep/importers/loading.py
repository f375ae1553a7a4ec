"""From what `--model` says to a Model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from samestep import catalog
from samestep.errors import BadInput, unknown
from samestep.importers.imported import USUAL_TRAINING, ImportedModel
from samestep.importers.losses import LOSSES
from samestep.importers.model_file import layer_model
from samestep.importers.network import Model
from samestep.importers.sources import IMPORTERS, Source, find_source, requirement
from samestep.importers.training import Training
from samestep.launch.launchers import Announce, Places
from samestep.reading import Count, Record, at, convert, read_toml


class _SourceFile(Record, frozen=True):
    source: str
    about: str = ""
    loss: str = ""
    packages: tuple[str, ...] = ()
    sizes: dict[str, Count] = msgspec.field(default_factory=dict)
    training: dict[str, Any] = msgspec.field(default_factory=dict)


def load_model(
    choice: str, packages: Sequence[str] = (), places: Places | None = None, announce: Announce = lambda text: None
) -> Model:
    """Nothing is imported yet. When it is, `packages` are added for the user's code, which runs in `places`."""
    added = tuple(requirement(each, Path.cwd()) for each in packages)

    def imported(source: Source) -> ImportedModel:
        source = replace(source, packages=tuple(sorted({*source.packages, *added})))
        read = partial(IMPORTERS[source.file.suffix.lower()], source, places or Places(), announce)
        return ImportedModel(
            source.name, source.file, ":".join(filter(None, [source.file.name, source.function])), read
        )

    if source := find_source(choice, Path.cwd()):
        return imported(source)
    file = catalog.models().get(choice.lower(), Path(choice))
    if not file.is_file():
        raise unknown("model", choice, catalog.models(), ", or give FILE.py:FUNCTION, or a TOML, Keras or ONNX file")
    with at(file.name):
        if "source" not in (table := read_toml(file)):
            return layer_model(file, table)
        content = convert(table, _SourceFile)
        if content.loss and content.loss.lower() not in LOSSES:
            raise unknown("loss", content.loss, LOSSES)
        with at("[training]"):
            convert(USUAL_TRAINING | content.training, Training).optimizer_record()
        if not (source := find_source(content.source, file.parent)):
            raise BadInput(f"`source` takes FILE.py:FUNCTION, or a Keras or ONNX file, not {content.source!r}")
        own = tuple(requirement(each, file.parent) for each in content.packages)
        model = imported(replace(source, packages=own, sizes=content.sizes, loss=content.loss.lower()))
    named = {"name": file.stem, "file": file, "about": content.about, "loss": content.loss.lower()}
    return replace(model, **named, settings=content.training)  # type: ignore[arg-type]
