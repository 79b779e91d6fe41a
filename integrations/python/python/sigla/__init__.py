"""SQL on Arrow, Polars and pandas frames and on files, run on dictionary codes.

>>> import sigla
>>> sigla.connect().sql("SELECT 6 * ?", [7]).fetchone()
(42,)
"""

import os as _os

from sigla import _native
from sigla._connection import Connection, connect
from sigla._errors import (
    CancelledError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    OutOfMemoryError,
    ProgrammingError,
)
from sigla._result import Result

__version__: str = _native.__version__
__all__ = [
    "CancelledError",
    "Connection",
    "DataError",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "OutOfMemoryError",
    "ProgrammingError",
    "Result",
    "connect",
]

if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(after_in_child=_native.after_fork)
