"""Pretrained weights, from a hub or a file into the harness's layout."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from samestep import cache
from samestep.errors import BadInput
from samestep.importers.model_file import Model
from samestep.reading import at
from samestep.worker.contract import Array, Layer, Weights, walk
from samestep.worker.files import save_weights

_TIMM_ROLES = {
    "kernel": "weight",
    "bias": "bias",
    "scale": "weight",
    "shift": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}


def pretrained_weights(model: Model, layers: tuple[Layer, ...]) -> Path:
    """An .npz of every layer but the classifier, and of that too where its shape fits."""
    assert model.pretrained
    with at(f"{model.file.name}: [pretrained]"):
        channels = layers[0].input[-1]
        for name in ("mean", "deviation"):
            if len(getattr(model.pretrained, name)) not in (1, channels):
                raise BadInput(f"`{name}` needs one value, or one for each of the {channels} channels")
        if model.frozen and not any(layer.weights for layer in walk(layers[:-1])):
            raise BadInput("`frozen` needs layers with weights before the classifier")
        file = _fetch(model.pretrained.weights, model.pretrained.revision, model.file.parent)
        with file.open("rb") as stream:
            content = hashlib.file_digest(stream, "sha256").hexdigest()
        key = cache.digest(content, layers, Path(__file__).read_bytes())
        folder = cache.root() / "pretrained" / key
        return cache.built(folder, lambda _: save_weights(folder / "weights.npz", _read(file, layers))) / "weights.npz"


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


def _read(file: Path, layers: tuple[Layer, ...]) -> Weights:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        tensors = load_file(file)
    except (SafetensorError, TypeError) as error:
        raise BadInput(f"the weights are not a safetensors file of float32 or float16: {error}") from None
    if "conv1.weight" in tensors:
        tensors = dict(_from_timm(tensors, layers))
    weights: Weights = {}
    for layer in walk(layers):
        for role, shape in layer.weights.items():
            tensor = tensors.get(f"{layer.name}.{role}")
            if tensor is not None and tensor.shape == shape:
                weights.setdefault(layer.name, {})[role] = tensor.astype(np.float32)
            elif layer.kind != "classifier":
                found = "lack it" if tensor is None else f"have {tensor.shape}"
                raise BadInput(f"{layer.name}.{role} needs shape {shape}, but the weights {found}")
    if weights.get(layers[-1].name, {}).keys() != layers[-1].weights.keys():
        weights.pop(layers[-1].name, None)
    return weights


def _from_timm(tensors: Mapping[str, Array], layers: tuple[Layer, ...]) -> Iterator[tuple[str, Array]]:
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


def _numbered(prefix: str, layers: tuple[Layer, ...]) -> dict[str, str]:
    return {
        layer.name: f"{prefix}{short}{number}"
        for kind, short in (("conv2d", "conv"), ("batch_norm", "bn"))
        for number, layer in enumerate((each for each in layers if each.kind == kind), start=1)
    }
