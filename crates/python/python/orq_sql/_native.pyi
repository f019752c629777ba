"""The types of the native part, whose source is in `crates/python/src`."""

from collections.abc import Callable
from os import PathLike
from typing import Any, TypeAlias, TypedDict, final, type_check_only

from ._inputs import Parameter

_Path: TypeAlias = str | PathLike[str]
_Listener: TypeAlias = Callable[[str | float], None]

__all__ = ["VERSION", "Checker", "Owner", "RayParty", "RayWorker", "Session", "send_block"]

VERSION: str

@type_check_only
class PlainColumn(TypedDict):
    name: str
    sql_type: str
    scale: int
    cells: list[Any]

@type_check_only
class PlainAnswer(TypedDict):
    columns: list[PlainColumn]
    row_count: int
    stats: str
    noise: str | None
    notes: list[str]

@type_check_only
class PlainProposal(TypedDict):
    id: str
    analyst: str
    sql: str
    parameters: dict[str, str]
    rulings: dict[str, str]
    analysts: list[str]

@type_check_only
class PlainBudget(TypedDict):
    owner: str
    budget: float | None
    spent: float
    left: float

@type_check_only
class PlainUpload(TypedDict):
    table: str
    owner: str
    rows: int
    live: bool

@final
class Session:
    @staticmethod
    def engine(
        schema: str,
        folder: _Path | None,
        protocol: str,
        network: str,
        sort: str,
        policy: str | None,
        federated: bool,
        listener: _Listener,
    ) -> Session: ...
    @staticmethod
    def client(home: _Path, network: str, sort: str, listener: _Listener) -> Session: ...
    def cancel(self) -> None: ...
    def run(self, sql: str, parameters: list[Parameter]) -> PlainAnswer | None: ...
    def explain(self, sql: str, parameters: list[Parameter]) -> tuple[str, str]: ...
    def add(self, table: str, owner: str, data: bytes | _Path) -> None: ...
    def assume_rows(self, table: str, rows: int) -> None: ...
    def upload(self, table: str, data: bytes | _Path, mode: str | None, pad: int | None, no_pad: bool) -> int: ...
    def withdraw(self, table: str, condition: str | None) -> int: ...
    def propose(self, sql: str, parameters: dict[str, str], analysts: list[str]) -> str: ...
    def run_proposal(self, id: str, arguments: dict[str, str]) -> list[PlainAnswer]: ...
    def proposals(self) -> list[PlainProposal]: ...
    def approve(self, id: str, runs: int, per: str | None, until: int, waives_thresholds: bool) -> None: ...
    def revoke(self, id: str) -> None: ...
    def budgets(self) -> list[PlainBudget]: ...
    def status(self) -> tuple[list[str], list[PlainUpload]]: ...

@final
class Owner:
    def __new__(cls, home: _Path) -> Owner: ...
    def definition(self, table: str) -> tuple[str, int, int, str]: ...
    def layout(self, table: str, present: list[str]) -> tuple[list[str], int]: ...
    def check_parties(self) -> None: ...
    def padded_rows(self, rows: int, pad: int | None, no_pad: bool) -> int | None: ...
    def check_erasure(self, table: str, rows: int, mode: str | None) -> None: ...
    def upload(
        self, table: str, shape: tuple[int, bool, int], mode: str | None, delegate: Callable[[bytes], list[str]]
    ) -> int: ...
    def serve(
        self,
        frames: dict[str, Any],
        policy: str | None,
        mode: str | None,
        pad: dict[str, int],
        no_pad: bool,
        pace: float | None,
    ) -> None: ...
    def has_started(self) -> bool: ...
    def cancel(self) -> None: ...

@final
class Checker:
    def __new__(cls, schema: str, text_bytes: int, table: int, owner: str) -> Checker: ...
    def check(self, parquet: bytes) -> list[str]: ...

@final
class RayParty:
    def __new__(cls, arguments: list[str]) -> RayParty: ...
    @property
    def workers(self) -> int: ...
    @property
    def address(self) -> str | None: ...
    @property
    def worker_cpus(self) -> int: ...
    def serve(self, invite: Callable[[str, list[bytes]], list[bytes]]) -> None: ...

@final
class RayWorker:
    def __new__(cls) -> RayWorker: ...
    def begin(
        self,
        run: str,
        invitation: bytes,
        host: str,
        public_host: str,
        call: Callable[[list[tuple[int, bytes]]], list[bytes]],
    ) -> bytes: ...
    def answer(self, run: str, request: bytes) -> bytes: ...
    def check(self, run: str) -> None: ...

def send_block(ticket: bytes, block: int, parquet: bytes) -> str: ...
