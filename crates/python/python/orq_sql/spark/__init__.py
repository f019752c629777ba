"""This package serves owners whose rows are in Spark. It needs PySpark 4, and `orq_sql` on every executor.

An `Agent` keeps the rows in the cluster, and has it filter and aggregate them for each query. `upload` has the
executors share the rows and send them straight to the parties.
"""

from ._agent import Agent
from ._upload import upload

__all__ = ["Agent", "upload"]
