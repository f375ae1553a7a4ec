"""What Keras leaves to its back end: threads, the device and TF32. Keras itself is not imported yet."""

import os
from importlib.util import find_spec
from typing import Any

from samestep.errors import Unavailable
from samestep.worker.contract import Job

BACKEND = os.environ["KERAS_BACKEND"]

if find_spec(BACKEND) is None:
    raise Unavailable(f"Keras's back end {BACKEND} is not installed in this interpreter; install it or choose another")


def prepare_jax(job: Job) -> dict[str, str]:
    import jax

    # XLA has no thread setting: it counts the cores that the process may use.
    jax.config.update("jax_default_matmul_precision", "highest" if job.precision == "fp32" else "default")
    require(job, found=jax.default_backend() == "gpu")
    if job.device == "cpu":
        return {}
    from jax._src.lib import cuda_versions  # JAX has no public way to ask

    return {"cuda": str(cuda_versions.cuda_runtime_get_version()), "cudnn": str(cuda_versions.cudnn_get_version())}


def prepare_tensorflow(job: Job) -> dict[str, str]:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(job.threads)
    tf.config.threading.set_inter_op_parallelism_threads(job.threads)
    tf.config.experimental.enable_tensor_float_32_execution(job.precision != "fp32")
    require(job, found=bool(tf.config.list_physical_devices("GPU")))
    if job.device == "cpu":
        return {}
    build = tf.sysconfig.get_build_info()
    return {"cuda": build["cuda_version"], "cudnn": build["cudnn_version"]}


def prepare_torch(job: Job) -> dict[str, str]:
    import torch

    torch.set_num_threads(job.threads)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = job.precision != "fp32"
    torch.backends.cudnn.benchmark = True
    require(job, found=torch.cuda.is_available())
    if job.device == "cpu":
        return {}
    return {"cuda": str(torch.version.cuda), "cudnn": str(torch.backends.cudnn.version())}


def require(job: Job, found: bool) -> None:
    if job.device == "gpu" and not found:
        raise Unavailable(f"Keras's back end {BACKEND} finds no GPU; install its CUDA build, or use --device cpu")


def device_of(tensor: Any) -> str:
    """The back ends call their devices `cpu:0`, `cuda:0`, `/job:localhost/.../device:GPU:0` and so on."""
    return "cpu" if "cpu" in str(tensor.device).lower() else "gpu"


prepare_backend = {"jax": prepare_jax, "tensorflow": prepare_tensorflow, "torch": prepare_torch}[BACKEND]
