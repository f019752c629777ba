"""Measures the errors of noisy answers beside OpenDP's, and the bytes that noise adds to a query.

It needs `pip install opendp`, and a release build of orq-sql on the PATH.
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import opendp.prelude as dp

EPSILON = 1.0
HIGH = 200_000
# This is the grid that orq-sql chooses for a median in this range.
CANDIDATES = list(range(0, HIGH + 1, 20))
QUERIES_PER_RUN = 200
GRANT = '[[grant]]\ncolumns = ["*"]\nto = ["*"]\nuses = ["group", "sum", "avg", "median"]\n'


def policy(person: str, max_rows: int) -> str:
    rule = f'table = "t"\nperson = "{person}"\nmax_rows = {max_rows}\nepsilon = {EPSILON}\nbudget = 1000\n'
    return f"{GRANT}[[noise]]\n{rule}"


def write_rows(path: Path, header: str, rows: Iterable[Iterable[int]]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))


def run(folder: Path, schema: str, rules: str | None, sql: str) -> tuple[list[Any], int]:
    """Returns each answer, and the most bytes that a party sent for the last."""
    (folder / "schema.sql").write_text(schema)
    command = ["orq-sql", "run", "--schema", "schema.sql", "--data", "data", "--format", "json", "--stats", "stats"]
    if rules is not None:
        (folder / "policy.toml").write_text(rules)
        command += ["--policy", "policy.toml"]
    printed = subprocess.run([*command, sql], cwd=folder, check=True, capture_output=True, text=True).stdout
    stats = json.loads((folder / "stats").read_text().splitlines()[-1])
    return [json.loads(line) for line in printed.splitlines()], max(stats["bytes_sent"])


def opendp_mechanisms(values: list[int]) -> dict[str, Callable[[], float]]:
    dp.enable_features("contrib")
    rows = dp.vector_domain(dp.atom_domain(T="i64")), dp.symmetric_distance()

    def calibrated(make: Callable[[float], Any], epsilon: float) -> Any:
        return dp.binary_search_chain(make, d_in=1, d_out=epsilon)

    def count(epsilon: float) -> Any:
        return calibrated(lambda scale: rows >> dp.t.then_count() >> dp.m.then_laplace(scale), epsilon)

    def total(low: int, high: int, epsilon: float) -> Any:
        exact = rows >> dp.t.then_clamp((low, high)) >> dp.t.then_sum()
        return calibrated(lambda scale: exact >> dp.m.then_laplace(scale), epsilon)

    whole_count = count(EPSILON)
    whole_sum = total(0, HIGH, EPSILON)
    # A mean is a noisy sum over a noisy count. To centre the values first halves the sum's noise.
    middle = HIGH // 2
    centred = [value - middle for value in values]
    half_count = count(EPSILON / 2)
    half_sum = total(-middle, middle, EPSILON / 2)
    median = calibrated(
        lambda scale: dp.m.make_private_quantile(*rows, dp.max_divergence(), CANDIDATES, 0.5, scale), EPSILON
    )
    return {
        "count(*)": lambda: whole_count(values),
        "sum(pay)": lambda: whole_sum(values),
        "avg(pay)": lambda: middle + half_sum(centred) / half_count(values),
        "median(pay)": lambda: median(values),
    }


def compare_errors(folder: Path, trials: int) -> None:
    dice = random.Random(1)
    values = [min(HIGH, round(dice.lognormvariate(10.9, 0.5))) for _ in range(1000)]
    write_rows(folder / "data/t.csv", "id,pay", enumerate(values))
    schema = f"CREATE TABLE t (id INTEGER PRIMARY KEY, pay INTEGER NOT NULL CHECK (pay BETWEEN 0 AND {HIGH}))"
    truths = [len(values), sum(values), statistics.mean(values), statistics.median(values)]
    print("| mean absolute error | orq-sql | OpenDP | ratio |\n| --- | --- | --- | --- |")
    for (aggregate, release), truth in zip(opendp_mechanisms(values).items(), truths, strict=True):
        errors: list[float] = []
        while len(errors) < trials:
            answers, _ = run(folder, schema, policy("id", 1), f"SELECT {aggregate} FROM t;" * QUERIES_PER_RUN)
            errors += [abs(float(answer["rows"][0][0]) - truth) for answer in answers]
        ours = statistics.mean(errors)
        theirs = statistics.mean(abs(release() - truth) for _ in errors)
        print(f"| `{aggregate}` | {ours:,.2f} | {theirs:,.2f} | {ours / theirs:.2f} |", flush=True)


def compare_bytes(folder: Path, rows: int) -> None:
    dice = random.Random(2)
    made = ([row, dice.randrange(rows // 4), dice.randint(1, 100), dice.randint(0, HIGH)] for row in range(rows))
    write_rows(folder / "data/t.csv", "id,person,region,pay", made)
    schema = (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, person INTEGER NOT NULL, region SMALLINT NOT NULL "
        f"CHECK (region BETWEEN 1 AND 100), pay INTEGER NOT NULL CHECK (pay BETWEEN 0 AND {HIGH}))"
    )
    grouped = "SELECT region, sum(pay) FROM t GROUP BY region"
    print("\n| query | MB a party sends |\n| --- | --- |")
    for name, rules, sql in [
        ("the exact sums", None, grouped),
        ("with noise, where the person is the key", policy("id", 1), grouped),
        ("with noise and a cap of 5 rows", policy("person", 5), grouped),
        ("for scale, one sort by person: `count(DISTINCT person)`", None, "SELECT count(DISTINCT person) FROM t"),
    ]:
        print(f"| {name} | {run(folder, schema, rules, sql)[1] / 1e6:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare_bytes(Path(folder), arguments.rows)
        compare_errors(Path(folder), arguments.trials)


if __name__ == "__main__":
    main()
