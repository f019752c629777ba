"""An upload that the executors share and send.

The parties see how large each block is, and Spark's partitions may follow the data. So the rows go to the blocks
round-robin: the sizes then follow from the public total, and every block has its part of the dummies.
"""

import itertools
import queue
import re

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from .. import _native
from .._calls import Calls
from .._errors import Error, FailedError, InvalidError, of_status
from .._inputs import Mode, StrPath, count_of
from ._rows import POSITION_BITS, Rows, Survey, cells_of, collect, fault_in

# An executor holds a few times this while it sends a block.
BLOCK_BYTES = 32 << 20
# A party lists up to 1,000 blocks of an owner in a table. This leaves room to append.
MAX_DEFAULT_BLOCKS = 500
# A party serves 64 requests of an owner at once, and each task may have a speculative twin.
MAX_TASKS = 24

_CHANGED = "the DataFrame gave other rows, or other partitions, when it was read again: write it out or checkpoint it"


def upload(
    home: StrPath,
    table: str,
    frame: DataFrame,
    *,
    mode: Mode = None,
    pad: int | None = None,
    no_pad: bool = False,
    blocks: int | None = None,
) -> int:
    """Checks the rows and shares them as this owner's part of the table, all or nothing.

    `mode`, `pad` and `no_pad` are those of `Client.upload`. The rows are sent in so many `blocks`, which the parties
    see; by default each has about 32 MB. Returns the number of this owner's rows in the table afterwards, with
    dummies.
    """
    owner = _native.Owner(home)
    calls = Calls()
    rows = Rows(owner, table, frame)
    calls.make(owner.check_parties, owner.cancel)
    survey = rows.survey()
    if survey.fault:
        raise InvalidError(f"the DataFrame of {table}: {survey.fault}")
    count = sum(survey.counts.values())
    calls.make(lambda: owner.check_erasure(table, count, mode), owner.cancel)
    padded = owner.padded_rows(count, None if pad is None else count_of(pad, "pad"), no_pad)
    total = count if padded is None else padded
    if total < count:
        raise InvalidError(f"there are {count} rows, which is more than pad={total}")
    if blocks is None:
        blocks = min(total * rows.bytes_per_row // BLOCK_BYTES + 1, MAX_DEFAULT_BLOCKS)
    elif blocks < 1:
        raise InvalidError(f"blocks must be at least 1, not {blocks}")
    blocks = min(blocks, max(total, 1))
    outcomes: queue.SimpleQueue[list[str] | None] = queue.SimpleQueue()

    def delegate(ticket: bytes) -> list[str]:
        # The job starts on the caller's thread, which has its Spark properties and hears Ctrl-C.
        calls.post(lambda: outcomes.put(_send(rows, survey, blocks, ticket)))
        attempts = outcomes.get()
        if attempts is None:
            raise FailedError("cancelled")
        return attempts

    def cancel() -> None:
        outcomes.put(None)
        owner.cancel()

    return calls.make(lambda: owner.upload(table, (total, padded is not None, blocks), mode, delegate), cancel)


def _assign_blocks(rows: Rows, survey: Survey, blocks: int) -> DataFrame:
    """Returns the rows, each with its `block`."""
    # Each partition goes on from the block at which the one before it stopped.
    counts = (survey.counts.get(partition, 0) for partition in range(max(survey.counts, default=0) + 1))
    starts = ",".join(str(start % blocks) for start in itertools.accumulate(counts, initial=0))
    start = F.get(F.split(F.lit(starts), ",").cast("array<long>"), F.shiftright("id", POSITION_BITS).cast("int"))
    block = (F.coalesce(start, F.lit(0)) + F.col("id").bitwiseAND((1 << POSITION_BITS) - 1)) % blocks
    # Each block gets one more row, without a hash, so that it is sent even if it holds only dummies.
    spares = rows.frame.sparkSession.range(blocks, numPartitions=1).toDF("block")
    assigned = rows.with_hash_and_id().withColumn("block", block).drop("id")
    return assigned.unionByName(spares, allowMissingColumns=True)


def _receipt_schema(spark: SparkSession) -> pa.Schema:
    """Spark takes back only the kind of string that its session is set to."""
    is_large = str(spark.conf.get("spark.sql.execution.arrow.useLargeVarTypes")).lower() == "true"
    text = pa.large_string() if is_large else pa.string()
    return pa.schema({"block": pa.int64(), "hash": pa.int64(), "attempt": text, "status": pa.int64(), "fault": text})


def _send(rows: Rows, survey: Survey, blocks: int, ticket: bytes) -> list[str]:
    """Sends the blocks, and returns one attempt at each, if together they hold the rows that were checked."""
    names = rows.names
    definition = rows.definition
    schema = _receipt_schema(rows.frame.sparkSession)

    def send(group: pa.Table) -> pa.Table:
        block = group["block"][0].as_py()
        real = group.filter(pc.is_valid(group["hash"]))
        cells = cells_of(real, names)
        receipt = {"block": block, "hash": pc.sum(real["hash"], min_count=0).as_py()}
        try:
            receipt["attempt"] = _native.send_block(ticket, block, cells)
        except FailedError:
            # Spark tries again.
            raise
        except InvalidError as error:
            fault = fault_in(cells, definition) or str(error)
            receipt |= {"status": error.status, "fault": f"{_CHANGED} ({fault})"}
        except Error as error:
            receipt |= {"status": error.status, "fault": str(error)}
        return pa.Table.from_pylist([receipt], schema)

    groups = _assign_blocks(rows, survey, blocks).repartition(min(blocks, MAX_TASKS), "block").groupBy("block")
    job = groups.applyInArrow(send, "block long, hash long, attempt string, status long, fault string")
    try:
        receipts = sorted(collect(job), key=lambda receipt: receipt["block"])
    except Exception as error:
        # Spark hands back a failed task's exception only as the text of its traceback.
        cause = re.search(r"orq_sql\.FailedError: (.*)", str(error))
        raise FailedError(f"nothing was uploaded: {cause[1] if cause else error}") from error
    for receipt in receipts:
        if receipt["fault"]:
            raise of_status(receipt["status"], receipt["fault"])
    has_every_block = [receipt["block"] for receipt in receipts] == list(range(blocks))
    if not has_every_block or sum(receipt["hash"] for receipt in receipts) != survey.hash:
        raise InvalidError(_CHANGED)
    return [receipt["attempt"] for receipt in receipts]
