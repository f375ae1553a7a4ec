"""TensorFlow, with Keras."""

import ctypes

import tensorflow as tf

from samestep.errors import Unavailable
from samestep.worker.contract import Job, Predictor, Setup, Tensors, Trainer

from .original import Original, original_predictor
from .serving import graph_predictor
from .stock import Stock
from .tuned import Tuned


def prepare(setup: Setup) -> dict[str, str]:
    # With a shard of the batch on every core, an operation has no other core to ask for help.
    tf.config.threading.set_intra_op_parallelism_threads(1 if setup.recipe == "shards" else setup.threads)
    tf.config.threading.set_inter_op_parallelism_threads(setup.threads)
    tf.config.experimental.enable_tensor_float_32_execution(setup.precision == "tf32")
    versions = {"version": tf.__version__}
    return versions | _prepare_gpu() if setup.device == "gpu" else versions


def _prepare_gpu() -> dict[str, str]:
    if not tf.test.is_built_with_cuda():
        raise Unavailable("this TensorFlow is a CPU-only build; install tensorflow[and-cuda]")
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        raise Unavailable(
            "TensorFlow sees no GPU; check the driver with nvidia-smi, and that tensorflow[and-cuda] is installed"
        )
    tf.config.set_visible_devices(gpus[0], "GPU")
    tf.config.experimental.set_memory_growth(gpus[0], True)  # or its peak memory is always the whole card
    return _cuda_versions()


def _cuda_versions() -> dict[str, str]:
    """The build information lacks them, but TensorFlow's library passes these calls on to the copies that it loads."""
    library, cuda = ctypes.CDLL(f"{tf.sysconfig.get_lib()}/libtensorflow_framework.so.2"), ctypes.c_int()
    library.cudaRuntimeGetVersion(ctypes.byref(cuda))
    cudnn = library.cudnnGetVersion()
    major, rest = divmod(cudnn, 10000 if cudnn >= 90000 else 1000)  # cuDNN 9 added a digit
    return {"cuda": f"{cuda.value // 1000}.{cuda.value % 1000 // 10}", "cudnn": f"{major}.{rest // 100}.{rest % 100}"}


def trainer(job: Job, weights: Tensors, examples: Tensors) -> Trainer:
    if job.origin:
        return Original(job, weights, examples)
    return (Stock if job.style == "stock" else Tuned)(job, weights, examples)


def predictor(job: Job, weights: Tensors) -> Predictor:
    return (original_predictor if job.origin else graph_predictor)(job, weights)
