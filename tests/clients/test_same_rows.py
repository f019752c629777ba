"""The query that tests/api/dataflow.rs runs through Rust's SQL API and dataflow builder."""

import orq_sql

SQL = "SELECT title, count(*), round(avg(pay)) AS pay FROM staff JOIN teams ON team = teams.id GROUP BY 1 ORDER BY 1"


def test_the_command_line_python_and_psql_give_the_same_rows(programs):
    assert SQL in (programs.root / "tests/api/dataflow.rs").read_text()
    files, examples = ["--schema", "examples/schema.sql", "--data", "examples"], programs.root / "examples"
    command_line = programs.run("run", *files, "--format", "csv", SQL).stdout.splitlines()[1:]
    python = [",".join(map(str, row)) for row in orq_sql.run(SQL, schema=examples / "schema.sql", data=examples).rows]
    psql = programs.gateway(*files).psql(SQL, options=["--csv", "-t"]).splitlines()
    assert command_line == python == psql == ["research,3,6450", "sales,3,3734"]
