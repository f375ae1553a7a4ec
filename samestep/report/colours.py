"""One colour for each framework, mostly from Okabe and Ito's palette for colour-blind readers."""

import zlib

_BUNDLED = {
    "tensorflow": "#E69F00",
    "paddle": "#0072B2",
    "mxnet": "#56B4E9",
    "jax": "#009E73",
    "torch": "#D55E00",
    "numpy": "#CC79A7",
    "onnxruntime": "#882255",
    "openvino": "#6F5BD3",
}
_OTHERS = "#000000", "#777777", "#999933"


def colour(framework: str) -> str:
    return _BUNDLED.get(framework) or _OTHERS[zlib.crc32(framework.encode()) % len(_OTHERS)]
