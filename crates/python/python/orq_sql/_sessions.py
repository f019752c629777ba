"""`Engine`, which has all parties inside this process, and `Client`, which is a member of a federation."""

import datetime as dt
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from . import _native
from ._calls import LOG, Calls, Progress
from ._errors import InvalidError
from ._inputs import Mode, StrPath, Table, Value, count_of, parameters_of, rows_of, text_of
from ._results import Budget, Plan, Proposal, Result, Upload, figures_of

T = TypeVar("T")
Data: TypeAlias = StrPath | Mapping[str, Table | Mapping[str, Table]] | None


class _Session:
    """What an `Engine` and a `Client` have in common."""

    _calls: Calls
    _native: _native.Session

    def _call(self, work: Callable[[], T], progress: Progress | None = None) -> T:
        return self._calls.make(work, self._native.cancel, progress)

    def _run(self, sql: str, parameters: Sequence[Value], progress: Progress | None) -> Result:
        values = parameters_of(parameters)
        return Result(self._call(lambda: self._native.run(sql, values), progress))

    def explain(self, sql: str, parameters: Sequence[Value] = ()) -> Plan:
        """Returns what the last query would cost and reveal if it ran next. No value is read."""
        values = parameters_of(parameters)
        text, figures = self._call(lambda: self._native.explain(sql, values))
        return Plan(**figures_of(Plan, figures), text=text)


class Engine(_Session):
    """Owners, parties and an analyst inside this process. Shares and sorts last from one query to the next.

    `schema` and `policy` are texts, or `Path`s of files. `data` is a folder as `--data` takes it, or a dictionary that
    has for each table its rows, or a dictionary of each owner's rows. The other options are those of `orq-sql run`.
    """

    def __init__(
        self,
        schema: StrPath,
        data: Data = None,
        *,
        protocol: str = "rep3",
        network: str = "auto",
        sort: str = "auto",
        policy: StrPath | None = None,
        federated: bool = False,
    ) -> None:
        folder = None if isinstance(data, Mapping) else data
        tables = data if isinstance(data, Mapping) else {}
        if folder is not None and not isinstance(folder, str | os.PathLike):
            raise TypeError('data is a folder or a dictionary of tables, such as {"staff": frame}')
        if folder is not None and not os.path.isdir(folder):
            raise InvalidError(f"{os.fspath(folder)} is no folder")
        policy_text = None if policy is None else text_of(policy)
        self._calls = Calls()
        self._native = _native.Session.engine(
            text_of(schema), folder, protocol, network, sort, policy_text, federated, self._calls.on_event
        )
        for table, parts in tables.items():
            if isinstance(parts, Mapping):
                for owner, rows in parts.items():
                    self.add(table, rows, owner=owner)
            else:
                self.add(table, parts)

    def add(self, table: str, rows: Table, *, owner: str | None = None) -> None:
        """Checks the rows and sets them as an owner's part of the table. The owner's default name is the table's."""
        data = rows_of(rows)
        self._call(lambda: self._native.add(table, table if owner is None else owner, data))

    def run(self, sql: str, parameters: Sequence[Value] = (), *, progress: Progress | None = None) -> Result:
        """Runs the statements, and returns the last result. `progress` is called with the fraction that is done."""
        return self._run(sql, parameters, progress)


class Client(_Session):
    """An analyst or an owner of a federation, by its home. It connects to the parties for each request."""

    def __init__(self, home: StrPath, *, network: str = "auto", sort: str = "auto") -> None:
        self._calls = Calls()
        self._native = _native.Session.client(home, network, sort, self._calls.on_event)

    def query(self, sql: str, parameters: Sequence[Value] = (), *, progress: Progress | None = None) -> Result:
        """Runs the statements, and returns the last result. `progress` is called with the fraction that is done."""
        return self._run(sql, parameters, progress)

    def upload(
        self,
        table: str,
        rows: Table,
        *,
        mode: Mode | Literal["replace_partitions"] = None,
        pad: int | None = None,
        no_pad: bool = False,
        progress: Progress | None = None,
    ) -> int:
        """Checks the rows and shares them as this owner's part of the table, all or nothing.

        Over earlier rows it needs a `mode`. Outside a trial, dummies fill it to at least 256 rows and then by at most
        7%. `pad` fills it to that many rows instead, and `no_pad` makes the true count public. Returns the number of
        this owner's rows in the table afterwards, with dummies.
        """
        data = rows_of(rows)
        total = None if pad is None else count_of(pad, "pad")
        return self._call(lambda: self._native.upload(table, data, mode, total, no_pad), progress)

    def withdraw(self, table: str, *, where: str | None = None) -> int:
        """Deletes this owner's part of the table, and returns its number of rows, with dummies.

        With `where`, only the partitions that meet that condition in SQL are deleted.
        """
        return self._call(lambda: self._native.withdraw(table, where))

    def propose(self, sql: str, parameters: Mapping[str, str] | None = None, *, analysts: Sequence[str] = ()) -> str:
        """Asks the owners to approve a query or a script, and returns the proposal's id.

        Once they have, `query` gives the exact answer to the same SQL. `parameters` has the type of each `$name` in a
        template, which `run_proposal` fills. It is for this analyst alone, unless `analysts` names who may run it.
        """
        names = [analysts] if isinstance(analysts, str) else list(analysts)
        return self._call(lambda: self._native.propose(sql, dict(parameters or {}), names))

    def proposals(self) -> list[Proposal]:
        """Returns the proposals, oldest first. An owner is shown all, and an analyst those by it or for it."""
        return [Proposal(**proposal) for proposal in self._call(self._native.proposals)]

    def run_proposal(
        self, proposal: str, values: Mapping[str, object] | None = None, *, progress: Progress | None = None
    ) -> list[Result]:
        """Uses up one approved run, and returns the result of each query. `values` has one for each `$name`."""
        arguments = {name: str(value) for name, value in (values or {}).items()}
        answers = self._call(lambda: self._native.run_proposal(proposal, arguments), progress)
        return [Result(answer) for answer in answers]

    def approve(
        self, proposal: str, *, until: dt.date, runs: int = 1, per: str | None = None, waive_thresholds: bool = False
    ) -> None:
        """Signs this owner's approval for so many runs by each analyst, renewed `per` "day", "week" or "month".

        `until` is the last day on which it may run, or a moment. Both are in UTC unless they have a zone.
        """
        end = until if isinstance(until, dt.datetime) else dt.datetime.combine(until, dt.time.max)
        end = end if end.tzinfo else end.replace(tzinfo=dt.timezone.utc)
        if end < dt.datetime.now(dt.timezone.utc):
            raise InvalidError(f"until is {until}, which has passed")
        if not 1 <= runs < 2**32:
            raise InvalidError(f"runs is {runs}, and must be from 1 to {2**32 - 1}")
        self._call(lambda: self._native.approve(proposal, runs, per, int(end.timestamp()), waive_thresholds))

    def revoke(self, proposal: str) -> None:
        """Takes this owner's approval back."""
        self._call(lambda: self._native.revoke(proposal))

    def budgets(self) -> list[Budget]:
        """Returns what noisy queries have spent of each owner's privacy budget."""
        return [Budget(**budget) for budget in self._call(self._native.budgets)]

    def status(self) -> list[Upload]:
        """Returns what the parties hold. It raises an error unless all are up and agree."""
        warnings, uploads = self._call(self._native.status)
        for warning in warnings:
            LOG.warning(warning)
        return [Upload(**upload) for upload in uploads]


def run(
    sql: str,
    parameters: Sequence[Value] = (),
    *,
    schema: StrPath,
    data: Data = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Runs SQL on a new `Engine`, which takes the `options`."""
    return Engine(schema, data, **options).run(sql, parameters, progress=progress)


def explain(
    sql: str,
    parameters: Sequence[Value] = (),
    *,
    schema: StrPath,
    data: Data = None,
    rows: Mapping[str, int] | None = None,
    **options: Any,
) -> Plan:
    """Explains SQL on a new `Engine`, which takes the `options`. `rows` has the sizes of tables without data."""
    engine = Engine(schema, data, **options)
    for table, count in (rows or {}).items():
        engine._native.assume_rows(table, count_of(count, f"the rows of {table}"))
    return engine.explain(sql, parameters)
