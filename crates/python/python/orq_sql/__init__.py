"""SQL over several organisations' private tables, under secure multi-party computation.

`run`, `explain` and `Engine` play every role inside this process. `Client` is a member of a federation, and
`orq_sql.spark` serves owners whose rows are in Spark.
"""

from ._errors import CheatingError, Error, FailedError, InvalidError, RefusedError
from ._native import VERSION as _VERSION
from ._results import Budget, Column, Leak, Noise, Plan, Proposal, Result, Stats, Upload
from ._sessions import Client, Engine, explain, run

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
