"""One colour for each framework, mostly from Okabe and Ito's palette for colour-blind readers."""

import math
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


def colour(framework: str, variant: int = 0) -> str:
    """Further versions of a framework are lighter and darker in turn."""
    own = _BUNDLED.get(framework) or _OTHERS[zlib.crc32(framework.encode()) % len(_OTHERS)]
    towards, share = 255 * (variant % 2), 1 - 0.55 ** math.ceil(variant / 2)
    return "#" + "".join(f"{round(each + share * (towards - each)):02X}" for each in bytes.fromhex(own[1:]))
