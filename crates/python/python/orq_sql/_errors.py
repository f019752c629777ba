"""One exception for each exit status of the command."""

from typing import ClassVar


class Error(Exception):
    """The base of this package's exceptions. `status` is what `orq-sql` would exit with."""

    __module__ = "orq_sql"
    status: ClassVar[int] = 1


class FailedError(Error):
    """The run failed: a member is unreachable, unknown or damaged."""

    __module__ = "orq_sql"


class InvalidError(Error, ValueError):
    """Bad usage, SQL, schema or data."""

    __module__ = "orq_sql"
    status = 2


class RefusedError(Error):
    """Refused by a policy or a stated limit."""

    __module__ = "orq_sql"
    status = 3


class CheatingError(Error):
    """A party was caught cheating: do not retry."""

    __module__ = "orq_sql"
    status = 4


def of_status(status: int, message: str) -> Error:
    kinds = (InvalidError, RefusedError, CheatingError)
    return next((kind for kind in kinds if kind.status == status), FailedError)(message)
