"""The user's own model and batch, from their function or from a `.keras` file."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from samestep.errors import BadInput
from samestep.graph.records import BOOL, FLOAT, INT, Array
from samestep.worker import user_code
from samestep.worker.contract import Origin

FILE_BATCH = 32  # as in `fit`
_FUNCTION = "write a function that loads it and returns (model, inputs, targets), and give FILE.py:FUNCTION"


class UsersModel:
    """`specs` has each input's shape and type by the graph's name, and `given` the batch, if one came with it."""

    def __init__(self, origin: Origin) -> None:
        keras.utils.clear_session()  # so that layers are numbered alike in every worker
        keras.config.disable_traceback_filtering()  # which would put a banner in the place of an error's first line
        keras.utils.set_random_seed(0)
        self.given: dict[str, Array] = {}
        self.targets: Array | None = None
        (self._call if origin.function else self._load)(origin)
        self.own_loss = bool(origin.function) and self.targets is None
        counts, seen = Counter(each.path for each in self.model.weights), Counter[str]()
        self.variables: dict[str, keras.Variable] = {}
        for each in self.model.weights:
            seen[each.path] += 1
            self.variables[f"{each.path}:{seen[each.path]}" if counts[each.path] > 1 else each.path] = each

    def _call(self, origin: Origin) -> None:
        self.model, inputs, targets = user_code.call(origin)
        if not isinstance(self.model, keras.Model):
            raise BadInput(
                f"its model is a {type(self.model).__name__}, not a Keras 3 model; "
                "for a PyTorch module, import neither keras nor tensorflow in the file"
            )
        inputs = inputs[0] if isinstance(inputs, tuple) and len(inputs) == 1 else inputs
        for each in [*keras.tree.flatten(inputs), *[targets] * (targets is not None)]:
            if not hasattr(each, "__array__") or np.asarray(each).dtype.kind not in "biuf":
                raise BadInput(
                    f"its batch holds a {type(each).__name__} that is no array of numbers; {user_code.RETURN}"
                )
        self._describe(inputs := keras.tree.map_structure(np.asarray, inputs))
        arrays = dict(zip(self.specs, keras.tree.flatten(inputs), strict=True))
        self.given = {name: each.astype(graph_type(self.specs[name].dtype)) for name, each in arrays.items()}
        if targets is not None:
            self.targets = arrays["the targets"] = np.asarray(targets)
        sizes = {name: len(each) if each.ndim else 0 for name, each in arrays.items()}
        if len(set(sizes.values())) != 1 or 0 in sizes.values():
            found = ", ".join(f"{size} in {name}" for name, size in sizes.items())
            raise BadInput(f"the first axis of every input and of the targets must count the examples, but is {found}")
        self.batch_size, self.compiled_loss = max(sizes.values()), getattr(self.model, "loss", None)
        if not self.model.built:
            with user_code.explained("its model fails on its inputs: "):
                self.model(
                    self.arranged([tf.constant(self.given[name], own.dtype) for name, own in self.specs.items()])
                )

    def _load(self, origin: Origin) -> None:
        try:
            with zipfile.ZipFile(origin.file) as archive:
                config = json.loads(archive.read("config.json"))
            foreign = dict.fromkeys(_code_in({**config, "compile_config": None}))
        except (zipfile.BadZipFile, KeyError, TypeError, ValueError, OSError, RecursionError):
            raise BadInput("it is damaged, or no file of Keras 3; write it again with `model.save`") from None
        if foreign:
            raise BadInput(
                f"it needs code, and samestep runs none that a file holds or names: {', '.join(foreign)}; {_FUNCTION}"
            )
        try:
            self.model = keras.saving.load_model(origin.file, compile=False, safe_mode=True)
        except Exception as error:
            said = str(error).strip().partition("\n")[0][:200]
            raise BadInput(f"Keras can't load it in its safe mode ({said}); {_FUNCTION}") from None
        if not (inputs := getattr(self.model, "inputs", None)):
            raise BadInput(f"it was saved before it had inputs; {_FUNCTION}")
        if unsized := [f"{_layer_name(each)} {each.shape}" for each in inputs if None in each.shape[1:]]:
            raise BadInput(f"it leaves sizes open in {', '.join(unsized)}; {_FUNCTION}")
        self._describe(inputs[0] if isinstance(self.model, keras.Sequential) else self.model.input)
        self.batch_size = inputs[0].shape[0] or FILE_BATCH
        self.compiled_loss = (config.get("compile_config") or {}).get("loss")

    def _describe(self, inputs: Any) -> None:
        """A dict's inputs go by its keys, and others by the model's input layers or by their places."""
        self.layout, self.specs = inputs, dict[str, tf.TensorSpec]()
        places, layers = keras.tree.flatten_with_path(inputs), getattr(self.model, "inputs", None) or []
        for number, (path, each) in enumerate(places):
            own = _layer_name(layers[number]) if len(layers) == len(places) else "_".join(map(str, ("input", *path)))
            name = re.sub(r"\W", "_", "_".join(map(str, path)) if isinstance(inputs, dict) else own)
            dtype = tf.as_dtype(each.dtype)
            if dtype == tf.string:
                raise BadInput(f"its input {name} is text; leave the preprocessing out of the model, and give tokens")
            dtype = tf.float32 if dtype.is_floating or dtype == tf.uint8 else dtype  # bytes are pixels
            self.specs[name] = tf.TensorSpec((None, *each.shape[1:]), dtype)

    def arranged(self, tensors: Sequence[Any]) -> Any:
        """From the order of `specs` to the lists and dicts that the model takes."""
        return keras.tree.pack_sequence_as(self.layout, list(tensors))

    def outputs(self, tensors: Sequence[tf.Tensor], training: bool) -> list[tf.Tensor]:
        return keras.tree.flatten(self.model(self.arranged(tensors), training=training))


def graph_type(dtype: tf.DType) -> str:
    return FLOAT if dtype.is_floating else BOOL if dtype.is_bool else INT


def _layer_name(tensor: keras.KerasTensor) -> str:
    return tensor._keras_history.operation.name


def _is_keras(entry: dict[str, Any]) -> bool:
    return str(entry.get("module", "keras")).partition(".")[0] == "keras"


def _code_in(config: Any) -> Iterator[str]:
    """The layers and other objects that Keras alone can't rebuild. Its safe mode would stop at the first."""
    if isinstance(config, dict) and isinstance(settings := config.get("config"), dict):
        kind = config.get("class_name")
        if kind in ("Lambda", "TorchModuleWrapper", "TFSMLayer", "__lambda__") or not _is_keras(config):
            yield f"{settings.get('name', '')} ({kind})".strip()
            return
    for each in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        yield from _code_in(each)
