"""Mixed precision for free on a CPU: casts are removed or fused, without changing a bit.

`InferenceSession` runs ONNX models, with ONNX Runtime's interface. `asarray` makes a lazy `Tensor`,
whose ops are recorded until a value is asked for, and `function` records them once for many calls.
"""

from castfuse import _affinity, _core  # noqa: F401 (In this order.)
from castfuse import errors as errors
from castfuse._bench import *
from castfuse._binding import *
from castfuse._core import trim_memory as trim_memory
from castfuse._creation import *
from castfuse._device import *
from castfuse._drift import *
from castfuse._dump import *
from castfuse._elementwise import *
from castfuse._function import *
from castfuse._image import *
from castfuse._indexing import *
from castfuse._linalg import *
from castfuse._nn import *
from castfuse._onnxruntime import *
from castfuse._options import *
from castfuse._profile import *
from castfuse._reductions import *
from castfuse._scan import *
from castfuse._session import *
from castfuse._tensor import *
from castfuse._value import *
from castfuse._views import *
from castfuse._weights import *
from castfuse.errors import Error as Error

__version__ = _core.version

allocator_name = _core.allocator
"""The allocator that this build uses: "jemalloc" or "libc"."""
