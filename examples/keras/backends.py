"""What Keras leaves to its back end: threads, the device and TF32. Keras itself is not imported yet."""

import os
from importlib.util import find_spec
from typing import Any

from samestep.errors import Unavailable
from samestep.worker.contract import Setup

BACKEND = os.environ["KERAS_BACKEND"]

if find_spec(BACKEND) is None:
    raise Unavailable(f"Keras's back end {BACKEND} is not installed in this interpreter; install it or choose another")


def prepare_jax(setup: Setup) -> dict[str, str]:
    import jax

    # XLA has no thread setting: it counts the cores that the process may use.
    jax.config.update("jax_default_matmul_precision", "highest" if setup.precision == "fp32" else "default")
    require(setup, found=jax.default_backend() == "gpu")
    if setup.device == "cpu":
        return {}
    from jax._src.lib import cuda_versions  # JAX has no public way to ask

    return {"cuda": str(cuda_versions.cuda_runtime_get_version()), "cudnn": str(cuda_versions.cudnn_get_version())}


def prepare_tensorflow(setup: Setup) -> dict[str, str]:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(setup.threads)
    tf.config.threading.set_inter_op_parallelism_threads(setup.threads)
    tf.config.experimental.enable_tensor_float_32_execution(setup.precision != "fp32")
    require(setup, found=bool(tf.config.list_physical_devices("GPU")))
    if setup.device == "cpu":
        return {}
    build = tf.sysconfig.get_build_info()
    return {"cuda": build["cuda_version"], "cudnn": build["cudnn_version"]}


def prepare_torch(setup: Setup) -> dict[str, str]:
    import torch

    torch.set_num_threads(setup.threads)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = setup.precision != "fp32"
    torch.backends.cudnn.benchmark = True
    require(setup, found=torch.cuda.is_available())
    if setup.device == "cpu":
        return {}
    return {"cuda": str(torch.version.cuda), "cudnn": str(torch.backends.cudnn.version())}


def require(setup: Setup, found: bool) -> None:
    if setup.device == "gpu" and not found:
        raise Unavailable(f"Keras's back end {BACKEND} finds no GPU; install its CUDA build, or use --device cpu")


def device_of(tensor: Any) -> str:
    """The back ends call their devices `cpu:0`, `cuda:0`, `/job:localhost/.../device:GPU:0` and so on."""
    return "cpu" if "cpu" in str(tensor.device).lower() else "gpu"


def dense(gradient: Any) -> Any:
    """On TensorFlow, an embedding's gradient is a list of rows."""
    if BACKEND != "tensorflow":
        return gradient
    import tensorflow as tf

    return tf.convert_to_tensor(gradient)


prepare_backend = {"jax": prepare_jax, "tensorflow": prepare_tensorflow, "torch": prepare_torch}[BACKEND]
