"""Pretrained weights, from a hub or a file into the harness's layout."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from samestep import cache
from samestep.errors import BadInput
from samestep.graph.records import Array, Tensors
from samestep.importers.layers import Layer, walk
from samestep.reading import Count, Positive, Record
from samestep.worker.files import save_tensors

_TIMM_ROLES = {
    "kernel": "weight",
    "bias": "bias",
    "scale": "weight",
    "shift": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}


class Pretrained(Record, frozen=True):
    weights: str
    revision: str | None = None
    size: Count | None = None
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[Positive, ...] = (1.0,)
    frozen: bool = False


def pretrained_weights(given: Pretrained, beside: Path, layers: list[Layer]) -> Path:
    """A file of every layer but the classifier, and of that too where its shape fits. Its folder names its content."""
    channels = layers[0].input[-1]
    for name in ("mean", "deviation"):
        if len(getattr(given, name)) not in (1, channels):
            raise BadInput(f"`{name}` needs one value, or one for each of the {channels} channels")
    if given.frozen and not any(layer.weights for layer in walk(layers[:-1])):
        raise BadInput("`frozen` needs layers with weights before the classifier")
    file = _fetch(given.weights, given.revision, beside)
    with file.open("rb") as stream:
        content = hashlib.file_digest(stream, "sha256").hexdigest()
    folder = cache.root() / "pretrained" / cache.digest(content, layers, Path(__file__).read_bytes())
    return cache.built(folder, lambda _: save_tensors(folder / "weights", _read(file, layers))) / "weights"


def _fetch(name: str, revision: str | None, beside: Path) -> Path:
    file = beside / Path(name).expanduser()
    if file.is_file():
        if revision:
            raise BadInput(f"`revision` is for a model on the Hugging Face Hub, and {name} is a file; remove it")
        return file.resolve()
    if name.endswith(".safetensors"):
        raise BadInput(f"there is no file {name} beside the model file")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        copy = try_to_load_from_cache(name, "model.safetensors", revision=revision)
        return Path(copy if isinstance(copy, str) else hf_hub_download(name, "model.safetensors", revision=revision))
    except Exception as error:  # its HTTP client and its Xet client each have errors of their own
        raise BadInput(
            f"can't download {name} from the Hugging Face Hub ({type(error).__name__}); check the connection, "
            f"the name{' and `revision`' if revision else ''}, or set `weights` to a .safetensors file"
        ) from None


def _read(file: Path, layers: list[Layer]) -> Tensors:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        tensors = load_file(file)
    except (SafetensorError, TypeError) as error:
        raise BadInput(f"the weights are not a safetensors file of float32 or float16: {error}") from None
    if "conv1.weight" in tensors:
        tensors = dict(_from_timm(tensors, layers))
    weights: Tensors = {}
    for layer in walk(layers):
        shapes = {f"{layer.name}.{role}": shape for role, shape in layer.weights.items()}
        misfits = [name for name, shape in shapes.items() if name not in tensors or tensors[name].shape != shape]
        if not misfits:
            weights |= {name: tensors[name].astype(np.float32) for name in shapes}
        elif layer.kind != "classifier":
            found = f"have {tensors[misfits[0]].shape}" if misfits[0] in tensors else "lack it"
            raise BadInput(f"{misfits[0]} needs shape {shapes[misfits[0]]}, but the weights {found}")
    return weights


def _from_timm(tensors: Mapping[str, Array], layers: list[Layer]) -> Iterator[tuple[str, Array]]:
    """A ResNet under timm's and torchvision's names and layout."""
    blocks = sorted({(name.split(".")[0], int(name.split(".")[1])) for name in tensors if name.startswith("layer")})
    names = {"classifier_1": "fc", **_numbered("", layers)}
    for (stage, number), block in zip(blocks, (layer for layer in layers if layer.kind == "residual"), strict=False):
        names |= _numbered(f"{stage}.{number}.", block.layers)
        names |= {layer.name: f"{stage}.{number}.downsample.{place}" for place, layer in enumerate(block.shortcut)}
    for layer in walk(layers):
        for role in layer.weights:
            tensor = tensors.get(f"{names.get(layer.name)}.{_TIMM_ROLES.get(role)}")
            if tensor is not None:
                yield f"{layer.name}.{role}", tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T


def _numbered(prefix: str, layers: list[Layer]) -> dict[str, str]:
    return {
        layer.name: f"{prefix}{short}{number}"
        for kind, short in (("conv2d", "conv"), ("batch_norm", "bn"))
        for number, layer in enumerate((each for each in layers if each.kind == kind), start=1)
    }
