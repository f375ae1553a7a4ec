import socket
from pathlib import Path

import pytest

from samestep.launch.diagnosis import explain
from samestep.results.privacy import scrub


@pytest.mark.parametrize(
    ("error", "status", "reason"),
    [
        ("OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "failed", "out of memory on the GPU"),
        ("RuntimeError: DefaultCPUAllocator: can't allocate memory", "failed", "out of memory"),
        (
            "RuntimeError: The NVIDIA driver on your system is too old (found 11040)",
            "unavailable",
            "upgrade the driver",
        ),
        ("OSError: libcuda.so.1: cannot open shared object file", "unavailable", "no NVIDIA driver"),
        ("Error: Loaded runtime CuDNN library: 8.9.2 but source was compiled with: 9.3", "unavailable", "cuDNN"),
        ("OSError: libcudart.so.11.0: cannot open shared object file", "unavailable", "libcudart.so.11.0 is missing"),
        ("OSError: libcudnn.so.8: cannot open shared object file", "unavailable", "add its folder to LD_LIBRARY_PATH"),
        ("OSError: libnccl.so.2: cannot open shared object file", "unavailable", "libnccl.so.2 is missing; install"),
        ("ImportError: undefined symbol: ncclCommSplit", "unavailable", "take other copies off LD_LIBRARY_PATH"),
        ("MXNetError: nvrtc: error: invalid value for --gpu-architecture (-arch)", "unavailable", "no kernels"),
        ("OSError: libquadmath.so.0: cannot open shared object file", "failed", "apt-get install libquadmath0"),
        ("OSError: libodd.so.3: cannot open shared object file", "failed", "apt-file search libodd.so.3"),
    ],
)
def test_a_crash_is_explained(error, status, reason):
    explained = explain(error, "")
    assert explained.status == status and reason in str(explained)


def test_a_warning_in_the_log_is_not_taken_for_the_cause():
    log = "could not load libcudart.so.12: cannot open shared object file\nFailed to allocate a large block; retrying"
    assert str(explain("ValueError: shapes differ", log)) == "ValueError: shapes differ"


def test_saved_reasons_name_no_folder_host_or_password():
    text = f"{Path.home()}/work/a.py on {socket.gethostname()}: https://me:secret@mirror.example/simple/x and 1/2"
    assert scrub(text) == "…/a.py on <host>: https://…/simple/x and 1/2"
