"""Gyre compiles a whole training loop into one program: `import gyre as gy`.

Code is eager unless it is inside `gy.function` or a trainer's step. docs/python.md is the manual.

The members of C's option structs are keywords here. To get a default, leave the keyword out rather
than passing 0. Objects may be collected in any order.
"""

import typing as _typing

from numpy import bool_ as bool_
from numpy import float32 as float32
from numpy import float64 as float64
from numpy import int32 as int32
from numpy import int64 as int64
from numpy import uint8 as uint8

from . import _arguments, _native
from . import _indexing as _indexing
from ._array import *
from ._checkpoint import *
from ._context import *
from ._control import *
from ._controller import *
from ._dataset import *
from ._errors import *
from ._exchange import *
from ._fourier import *
from ._function import *
from ._grad import *
from ._layers import *
from ._linalg import *
from ._losses import *
from ._math import *
from ._model import *
from ._onnx import *
from ._optimizers import *
from ._random import *
from ._replicas import *
from ._rnn import *
from ._shapes import *
from ._solvers import *
from ._spec import *
from ._summary import *
from ._trace import *
from ._train import *
from ._transforms import *
from ._values import *
from ._variables import *
from ._weights import *

_arguments.check_public(globals())

__version__: str = _native.ffi.string(_native.lib.gy_version()).decode()

if not _typing.TYPE_CHECKING:  # a checker follows the imports, but not a computed list
    __all__ = sorted(name for name in globals() if not name.startswith("_"))
