"""From a framework's last words to the cause and the fix."""

import re

from samestep.errors import Failed, NoTiming, Unavailable


class OutOfMemory(Failed):
    pass


_SYSTEM_LIBRARIES = {  # Debian's and Fedora's packages
    "libgomp": ("libgomp1", "libgomp"),
    "libquadmath": ("libquadmath0", "libquadmath"),
    "libgfortran": ("libgfortran5", "libgfortran"),
    "libstdc++": ("libstdc++6", "libstdc++"),
    "libGL": ("libgl1", "mesa-libGL"),
}

_CUDA_LIBRARY = r"lib(cudart|cublas|cudnn|cufft|cusolver|cusparse|curand|nccl|nvrtc|nvToolsExt)\w*\.so[.\d]*"

_MEMORY = {
    "out of memory on the GPU": r"CUDA out of memory|CUDA_ERROR_OUT_OF_MEMORY|CUDA error: out of memory|"
    r"cudaMalloc.*out of memory|Out of memory error on GPU|OOM when allocating.*GPU|"
    r"RESOURCE_EXHAUSTED: Out of memory while trying to allocate|CU(BLAS|DNN)_STATUS_ALLOC_FAILED",
    "out of memory": r"MemoryError|can't allocate memory|Cannot allocate memory|std::bad_alloc|RESOURCE_EXHAUSTED|"
    r"ResourceExhaustedError|Failed to allocate|Fail to alloc memory|Memory allocation still failed",
    "killed by the system, most likely out of memory": r"killed by SIGKILL",
}

_SETUP = {
    "the NVIDIA driver is too old for this build's CUDA; upgrade the driver": r"driver version is insufficient|"
    r"NVIDIA driver on your system is too old|CUDA_ERROR_INSUFFICIENT_DRIVER|cudaErrorInsufficientDriver",
    "no NVIDIA driver was found; install one, or give the container the GPU": r"libcuda\.so[.\d]*: cannot open|"
    r"Found no NVIDIA driver",
    "the cuDNN that was loaded is not the one this build needs; take other copies off LD_LIBRARY_PATH": (
        r"Loaded runtime CuDNN library|cuDNN version incompatibility|CUDNN_STATUS_(SUBLIBRARY_)?VERSION_MISMATCH"
    ),
    "the CUDA libraries that were loaded don't fit this build; take other copies off LD_LIBRARY_PATH": (
        r"undefined symbol: (__nvJitLink|cublas|cuda|nccl)|Outdated cu\w+ installation"
    ),
    "this build has no kernels for the card's compute capability; use another version": (
        r"no kernel image is available|invalid value for --gpu-architecture"
    ),
}


def explain(error: str, log: str) -> NoTiming:
    """The reason to show for a crash. `log` is the end of what the worker printed."""
    # A framework that lived to raise an error may have logged others that it got over.
    evidence = f"{error}\n{log}" if error.startswith("the worker") else error
    for reason, pattern in _MEMORY.items():
        if re.search(pattern, evidence):
            return OutOfMemory(reason)
    for reason, pattern in _SETUP.items():
        if re.search(pattern, evidence):
            return Unavailable(reason)
    if missing := re.search(f"{_CUDA_LIBRARY}(?=: cannot open)", evidence):
        return Unavailable(f"{missing[0]} is missing; install that version, and add its folder to LD_LIBRARY_PATH")
    if missing := re.search(r"(lib[\w+-]+)\.so[.\d]*(?=: cannot open shared object)", f"{error}\n{log}"):
        if packages := _SYSTEM_LIBRARIES.get(missing[1]):
            fix = "run `sudo apt-get install {}` or `sudo dnf install {}`".format(*packages)
            return Failed(f"the system library {missing[0]} is missing; {fix}")
        if missing[0] in error:
            return Failed(
                f"the system library {missing[0]} is missing; `apt-file search {missing[0]}` names its package"
            )
    return Failed(" ".join(error.split())[:400])
