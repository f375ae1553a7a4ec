"""What frameworks offer beyond the graph's operators, composed of those once for every importer.

These functions follow NumPy: axes may be negative, types are promoted, and a number may stand for a tensor.
"""

from samestep.graph.forms.activations import *  # noqa: F403
from samestep.graph.forms.arithmetic import *  # noqa: F403
from samestep.graph.forms.images import *  # noqa: F403
from samestep.graph.forms.indexing import *  # noqa: F403
from samestep.graph.forms.norms import *  # noqa: F403
from samestep.graph.forms.products import *  # noqa: F403
from samestep.graph.forms.reductions import *  # noqa: F403
from samestep.graph.forms.sequences import *  # noqa: F403
from samestep.graph.forms.shapes import *  # noqa: F403
