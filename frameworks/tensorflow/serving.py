"""Predictors: a tf.function on variables, the same on constants, or that in TensorFlow Lite."""

import re
from typing import Any

import tensorflow as tf

from samestep.errors import Unsupported
from samestep.graph.source import program
from samestep.worker.contract import Array, Job, Predictor, Tensors

from .fused import Fused
from .operators import Operators


def graph_predictor(job: Job, weights: Tensors) -> Predictor:
    kind = Fused if job.style == "tuned" and job.device == "cpu" else Operators
    table, graph = kind(job.device == "gpu", tf.bfloat16 if job.precision == "bf16" else tf.float32), job.graph
    model = program(graph, table, table.whole)
    variables = {} if job.recipe in ("lite", "frozen") else {name: tf.Variable(each) for name, each in weights.items()}

    @tf.function(autograph=False)
    def forward(*batch: tf.Tensor) -> list[tf.Tensor]:
        tensors = {name: tf.convert_to_tensor(each) for name, each in (weights | model.constants | variables).items()}
        return [tf.cast(y, tf.float32) if y.dtype.is_floating else y for y in model.forward(table, tensors, *batch)]

    if job.style == "tuned":
        specs = (tf.TensorSpec(graph.shape(name), graph.tensors[name].dtype) for name in graph.inputs)
        forward = forward.get_concrete_function(*specs)
    if job.recipe == "lite":
        return _lite(forward, job)
    return lambda batch: [y.numpy() for y in forward(*(batch[name] for name in graph.inputs))]


def _cause(error: Exception) -> str:
    lacking = sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
    return f"it has no {', '.join(lacking)}" if lacking else str(error).strip().rpartition("\n")[2][:300]


def _lite(function: Any, job: Job) -> Predictor:
    try:
        content = tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()
        interpreter = tf.lite.Interpreter(model_content=content, num_threads=job.threads)
        interpreter.allocate_tensors()
    except Exception as error:  # the converter's kind is not public
        raise Unsupported(f"TensorFlow Lite can't take the model: {_cause(error)}") from None
    inputs = {name: each["index"] for name, each in zip(job.graph.inputs, interpreter.get_input_details(), strict=True)}
    outputs = [each["index"] for each in interpreter.get_output_details()]

    def predict(batch: Tensors) -> list[Array]:
        for name, index in inputs.items():
            interpreter.set_tensor(index, batch[name])
        interpreter.invoke()
        return list(map(interpreter.get_tensor, outputs))

    return predict
