"""Predictors: the dynamic graph, or a static program in Paddle Inference."""

import tempfile
from functools import partial

import paddle
from paddle import Tensor, inference, static

from samestep.graph.source import program
from samestep.worker.contract import Array, Job, Predictor, Tensors

from .network import Network, fits_kernel, widened
from .operators import DTYPES, Operators, Pads
from .tuned import tuned_operators

# Of the engine's passes, those for convolutions. Some of the others change a result, or break the program.
PASSES = [
    "depthwise_conv_onednn_pass",
    "conv2d_bias_fuse_pass",
    "conv_elementwise_add_onednn_fuse_pass",
    "conv_activation_onednn_fuse_pass",
    "onednn_placement_pass",
]


def dynamic_predictor(job: Job, weights: Tensors) -> Predictor:
    network = Network(job, weights, Operators() if job.style == "stock" else tuned_operators(job))

    @paddle.no_grad()
    def predict(batch: Tensors) -> list[Array]:
        return [each.numpy() for each in network(*(paddle.to_tensor(widened(batch[name])) for name in network.inputs))]

    return predict


class Static(Operators):
    """For a static program, whose values have no strides. It avoids the forms that the engine gets wrong."""

    resize = None  # type: ignore[assignment]
    linear = staticmethod(paddle.nn.functional.linear)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        leading = paddle.broadcast_shape(a.shape[:-2], b.shape[:-2])
        return paddle.matmul(*(each.expand([*leading, *each.shape[-2:]]) for each in (a, b)))

    def pad(self, x: Tensor, pads: Pads, value: float) -> Tensor:
        for axis, edges in enumerate(pads):
            for side, size in enumerate(edges):
                if size:
                    filling = paddle.full([*x.shape[:axis], size, *x.shape[axis + 1 :]], value, x.dtype)
                    x = paddle.concat([x, filling] if side else [filling, x], axis)
        return x


def static_predictor(job: Job, weights: Tensors) -> Predictor:
    with tempfile.TemporaryDirectory() as folder:
        _save(job, weights, f"{folder}/model")
        config = inference.Config(f"{folder}/model.json", f"{folder}/model.pdiparams")
        config.enable_onednn()
        config.enable_custom_passes(PASSES, True)
        config.set_cpu_math_library_num_threads(job.threads)
        config.disable_glog_info()
        engine = inference.create_predictor(config)
    inputs = {name: engine.get_input_handle(f"input_{number}") for number, name in enumerate(job.graph.inputs)}
    outputs = list(map(engine.get_output_handle, engine.get_output_names()))

    def predict(batch: Tensors) -> list[Array]:
        for name, handle in inputs.items():
            handle.copy_from_cpu(widened(batch[name]))
        engine.run()
        return [each.copy_to_cpu() for each in outputs]

    return predict


def _save(job: Job, weights: Tensors, path: str) -> None:
    table, graph = Static(), job.graph
    model = program(graph, table, partial(fits_kernel, graph))
    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()), static.scope_guard(paddle.base.Scope()):
            tensors = {name: _parameter(widened(each)) for name, each in (weights | model.constants).items()}
            inputs = [
                static.data(f"input_{number}", graph.shape(name), DTYPES[graph.tensors[name].dtype])
                for number, name in enumerate(graph.inputs)
            ]
            with paddle.no_grad():
                outputs = model.forward(table, tensors, *inputs)
            static.save_inference_model(path, inputs, list(outputs), static.Executor())
    finally:
        paddle.disable_static()


def _parameter(array: Array) -> Tensor:
    if array.dtype.kind != "f":
        return paddle.assign(array)
    parameter = static.create_parameter(array.shape, "float32")
    static.global_scope().var(parameter.name).get_tensor().set(array, paddle.CPUPlace())
    return parameter
