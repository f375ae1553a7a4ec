"""From a file to a model in memory, with its functions written out and its external data in place."""

import math
import warnings
from collections.abc import Iterator
from functools import cache as remembered
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message
from onnx import external_data_helper as external

from samestep.errors import BadInput
from samestep.importers.onnx.translating import opset_of
from samestep.importers.training import MAX_PARAMETERS

OLDEST_OPSET = 7  # before it, broadcasting and dropout meant something else
MOST_NODES = 200_000
TOO_MANY_NODES = f"it has more nodes than the limit of {MOST_NODES:,}"
DAMAGED = "this is no ONNX model, or a damaged one; export or download it again"


def read_model(file: Path) -> onnx.ModelProto:
    model = _parsed(file)
    opset, newest = opset_of(model.opset_import), onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opset <= newest:
        advice = "upgrade the `onnx` package" if opset > newest else "export it with a newer one"
        raise BadInput(f"it has opset {opset}, and those from {OLDEST_OPSET} to {newest} are imported; {advice}")
    if model.functions:
        if _node_count(model) > MOST_NODES:
            raise BadInput(TOO_MANY_NODES)
        try:
            model = onnx.inliner.inline_local_functions(model)
        except (onnx.checker.ValidationError, RuntimeError, ValueError) as error:
            raise BadInput(f"{DAMAGED} ({error})") from None
    tensors = [each for each in _within(model.graph) if isinstance(each, onnx.TensorProto)]
    if (count := sum(abs(math.prod(each.dims)) for each in tensors)) > MAX_PARAMETERS:
        raise BadInput(f"it stores {count:,} numbers, more than the limit of {MAX_PARAMETERS:,}")
    for tensor in filter(external.uses_external_data, tensors):
        _load_external(tensor, file.parent)
    return model


def _parsed(file: Path) -> onnx.ModelProto:
    try:
        if (size := file.stat().st_size) >= 2**31:
            raise BadInput(f"{size:,} bytes are more than an ONNX file can hold; save its weights as external data")
        content = file.read_bytes()
        if content.startswith(b"version https://git-lfs"):
            raise BadInput("this is only Git's pointer to the file; fetch the file with `git lfs pull`")
        model = onnx.ModelProto.FromString(content)
    except OSError as error:
        raise BadInput(error.strerror) from None
    except DecodeError:
        raise BadInput(DAMAGED) from None
    if not (model.graph.node and model.graph.output and model.opset_import):
        raise BadInput(DAMAGED)
    if len(model.graph.node) > MOST_NODES:
        raise BadInput(TOO_MANY_NODES)
    if any(isinstance(each, bytes) for each in _within(model)):  # a name that is not UTF-8
        raise BadInput(DAMAGED)
    if model.graph.sparse_initializer:
        raise BadInput("sparse weights are not imported; export them as dense ones")
    return model


def _within(message: Message) -> Iterator[Message | str | bytes]:
    """All its parts, at any depth."""
    for field, content in message.ListFields():
        if field.type in (field.TYPE_MESSAGE, field.TYPE_STRING):
            for each in [content] if isinstance(content, Message | str | bytes) else content:
                yield each
                if isinstance(each, Message):
                    yield from _within(each)


def _node_count(model: onnx.ModelProto) -> int:
    """As it will be with the functions written out."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}

    def count(holder: Message) -> int:
        nodes = [each for each in _within(holder) if isinstance(each, onnx.NodeProto)]
        return sum(of_call((each.domain, each.op_type, each.overload)) for each in nodes)

    @remembered
    def of_call(key: tuple[str, str, str]) -> int:
        return 1 + count(functions[key]) if key in functions else 1

    try:
        return count(model.graph)
    except RecursionError:
        raise BadInput("its functions call each other without end; export it again") from None


def _load_external(tensor: onnx.TensorProto, folder: Path) -> None:
    """`onnx` itself opens only regular files inside the folder, and follows no link."""
    try:
        with warnings.catch_warnings(action="ignore"):
            place = external.ExternalDataInfo(tensor)
            size = math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            # Without a length it would read to the end of the file, however far that is.
            tensor.external_data.add(key="length", value=str(min(size, place.length or size)))
            external.load_external_data_for_tensor(tensor, str(folder))
    except (onnx.checker.ValidationError, KeyError, OSError, RuntimeError, TypeError, ValueError):
        where = next((each.value for each in tensor.external_data if each.key == "location"), "")
        raise BadInput(
            f"the weights of {tensor.name!r} are in {where!r}, which is missing, too short, a link, or outside the "
            "model's folder; copy that file beside the model"
        ) from None
