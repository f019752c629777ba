"""The package's exceptions, one for each exit status of the command."""

from typing import ClassVar


class Error(Exception):
    """The base of this package's exceptions. `status` is what `orq-sql` would exit with."""

    __module__ = "orq_sql"
    status: ClassVar[int] = 1


class FailedError(Error):
    """The run failed: a member is unreachable, unknown or damaged."""

    __module__ = "orq_sql"


class InvalidError(Error, ValueError):
    """The usage, SQL, schema or data is wrong."""

    __module__ = "orq_sql"
    status = 2


class RefusedError(Error):
    """A policy or a stated limit refuses the request."""

    __module__ = "orq_sql"
    status = 3


class CheatingError(Error):
    """A party was caught cheating: do not retry."""

    __module__ = "orq_sql"
    status = 4


def of_status(status: int, message: str) -> Error:
    """Returns the exception for an exit status. The native part calls this too."""
    for kind in (InvalidError, RefusedError, CheatingError):
        if kind.status == status:
            return kind(message)
    return FailedError(message)
