"""SQL over several organisations' private tables, under secure multi-party computation.

`run`, `explain` and `Engine` play every role inside this process. `Client` is a member of a federation, and
`orq_sql.spark` serves owners whose rows are in Spark. `python -m orq_sql.ray` serves a party on a Ray cluster.
"""

from typing import TYPE_CHECKING

from ._errors import CheatingError, Error, FailedError, InvalidError, RefusedError
from ._native import VERSION as _VERSION

if TYPE_CHECKING:
    from ._results import Budget, Column, Leak, Noise, Plan, Proposal, Result, Stats, Upload
    from ._sessions import Client, Engine, explain, run
else:

    def __getattr__(name):
        """Imports these names on first use. They bring PyArrow, which a party's workers have no memory to spare for."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _results, _sessions

        value = globals()[name] = getattr(_results if hasattr(_results, name) else _sessions, name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})


__version__: str = _VERSION

__all__ = [
    "Budget",
    "CheatingError",
    "Client",
    "Column",
    "Engine",
    "Error",
    "FailedError",
    "InvalidError",
    "Leak",
    "Noise",
    "Plan",
    "Proposal",
    "RefusedError",
    "Result",
    "Stats",
    "Upload",
    "explain",
    "run",
]
