"""Every operator's one definition. Where ONNX has the operator, the meaning is ONNX's.

Axes are never negative. Arithmetic broadcasts as NumPy's does, between tensors of one type.
"""

from samestep.graph.operators.elementwise import *  # noqa: F403
from samestep.graph.operators.fused import *  # noqa: F403
from samestep.graph.operators.images import *  # noqa: F403
from samestep.graph.operators.losses import *  # noqa: F403
from samestep.graph.operators.norms import *  # noqa: F403
from samestep.graph.operators.reductions import *  # noqa: F403
from samestep.graph.operators.sequences import *  # noqa: F403
from samestep.graph.operators.shapes import *  # noqa: F403
