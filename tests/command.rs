//! Tests of the `orq-sql` binary, run as a user or a script runs it.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Outcome, orq_sql};

const SCHEMA: &str = "CREATE TABLE pay (id INTEGER PRIMARY KEY, town VARCHAR(8), net DECIMAL(6,2), gross DECIMAL(6,2),
                      paid DATE, CHECK (net <= gross));";
const ROWS: &str = "id,town,net,gross,paid\n1,=A1,10.50,12.00,2024-02-29\n2,\"\",-3.25,,\n";
const RUN: &str = "run --schema schema.sql --data .";

struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap()).with("schema.sql", SCHEMA).with("pay.csv", ROWS)
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Folder {
        fs::write(self.0.path().join(name), content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Runs the binary with the words of `args`, and then `sql` as one argument unless it is empty.
    fn call(&self, args: &str, sql: &str) -> Outcome {
        let mut args = Vec::from_iter(args.split(' '));
        if !sql.is_empty() {
            args.push(sql);
        }
        orq_sql(self.0.path(), &args, "")
    }

    #[track_caller]
    fn output(&self, args: &str, sql: &str) -> String {
        let outcome = self.call(args, sql);
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        outcome.out
    }

    #[track_caller]
    fn fails(&self, args: &str, sql: &str, status: i32, words: &str) {
        let outcome = self.call(args, sql);
        assert_eq!((outcome.status, outcome.out.as_str()), (status, ""), "{}", outcome.err);
        assert!(outcome.err.contains(words), "{}", outcome.err);
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_query_gives_a_line_of_json_and_of_stats() {
    let folder = Folder::new();
    let sql = "SELECT count(*) AS n FROM pay WHERE net < 0; SET max_join_rows = 9; SELECT max(paid) FROM pay";
    let results = json_lines(&folder.output(&format!("{RUN} --format json --stats stats"), sql));
    assert_eq!(results[0], json!({"columns": [{"name": "n", "type": "BIGINT"}], "rows": [[1]]}));
    assert_eq!((results.len(), &results[1]["rows"]), (2, &json!([["2024-02-29"]])));
    let stats = json_lines(&folder.read("stats"));
    assert_eq!((stats.len(), &stats[1]["input_rows"], &stats[1]["revealed"]), (2, &json!(2), &json!([])));
    assert_eq!(stats[0]["bytes_sent"].as_array().unwrap().len(), 3);
}

#[test]
fn csv_guards_formulas_unless_raw() {
    let folder = Folder::new();
    let sql = "SELECT town, gross FROM pay ORDER BY id";
    let guarded = folder.call(&format!("{RUN} --format csv"), sql);
    assert_eq!(guarded.out, "town,gross\n'=A1,12.00\n\"\",\n");
    assert!(guarded.err.contains("--raw"));
    assert_eq!(folder.output(&format!("{RUN} --format csv --raw"), sql), "town,gross\n=A1,12.00\n\"\",\n");
}

#[test]
fn a_written_result_reads_back() {
    let folder = Folder::new();
    let sql = "SELECT id, nullif(town, '') AS town, net, gross, paid FROM pay ORDER BY id";
    let direct = folder.output(RUN, sql);
    for extension in ["csv", "parquet", "xlsx"] {
        fs::create_dir(folder.0.path().join(extension)).unwrap();
        assert_eq!(folder.output(&format!("{RUN} --raw --output {extension}/pay.{extension}"), sql), "");
        assert_eq!(folder.output(&format!("run --schema schema.sql --data {extension}"), sql), direct);
    }
}

#[test]
fn a_result_whose_values_outgrow_the_memory_limit_is_written_in_batches() {
    const COUNT: i64 = 120_000;
    const COPIES: i64 = 12;
    let schema = "CREATE TABLE t (id INTEGER NOT NULL CHECK (id BETWEEN 0 AND 200000),
                  tag VARCHAR(2) CHECK (tag IN ('=a', 'b')));";
    let tag = |id: i64| ["=a", "b", ""][id as usize % 3];
    // The rows come in no order, and the query drops some.
    let lines = (0..COUNT).map(|row| row * 7919 % COUNT).map(|id| format!("{id},{}\n", tag(id)));
    let folder =
        Folder::new().with("schema.sql", schema).with("t.csv", format!("id,tag\n{}", String::from_iter(lines)));
    let formulas = String::from_iter((1..=COPIES).map(|step| format!(", id + {step} AS n{step}")));
    let sql = format!("SELECT tag, id{formulas} FROM t WHERE id >= 10 ORDER BY tag DESC NULLS LAST, n1 DESC");
    let plan = folder.output("explain --schema schema.sql --data .", &sql);
    assert!(plan.contains("the analyst computes") && plan.contains("the analyst sorts"), "{plan}");

    let mut expected = format!("tag,id{}\n", String::from_iter((1..=COPIES).map(|step| format!(",n{step}"))));
    let mut expected_rows = Vec::new();
    for wanted in ["b", "=a", ""] {
        for id in (10..COUNT).rev().filter(|&id| tag(id) == wanted) {
            let numbers = String::from_iter((0..=COPIES).map(|step| format!(",{}", id + step)));
            expected += &format!("{}{numbers}\n", wanted.replace('=', "'="));
            let text = if wanted.is_empty() { Value::Null } else { json!(wanted) };
            expected_rows.push(format!("[{text}{numbers}]"));
        }
    }

    let run = format!("{RUN} --memory-limit 64MB");
    folder.fails(&run, &sql, 3, "of memory, and the limit is 64");
    folder.fails(&format!("{run} --output out.xlsx"), &sql, 3, "of memory, and the limit is 64");
    let csv = folder.call(&format!("{run} --format csv"), &sql);
    assert!(csv.out == expected && csv.err.contains("39996 texts"), "{}", csv.err);
    let json = folder.output(&format!("{run} --format json"), &sql);
    assert!(json.ends_with(&format!("\"rows\":[{}]}}\n", expected_rows.join(","))));

    fs::create_dir(folder.0.path().join("out")).unwrap();
    let written = folder.call(&format!("{run} --output out/t.parquet"), &sql);
    assert!(written.err.contains("wrote 119,990 rows"), "{}", written.err);
    let totals = "SELECT count(*), count(tag), sum(id) FROM t";
    let read_back = folder.output("run --schema schema.sql --data out --format csv", totals);
    assert_eq!(read_back, folder.output(&format!("{RUN} --format csv"), &format!("{totals} WHERE id >= 10")));
}

#[test]
fn a_fault_in_a_result_comes_before_any_of_its_batches() {
    let folder = Folder::new().with("out.csv", "earlier");
    let sql = "SELECT id, CAST(id * 20000 AS SMALLINT) FROM pay ORDER BY id";
    for output in ["--format csv", "--format json", "--output out.csv"] {
        folder.fails(&format!("{RUN} {output}"), sql, 2, "met a value that does not fit");
    }
    assert_eq!(folder.read("out.csv"), "earlier");
}

#[test]
fn no_input_or_result_is_lost_to_an_output() {
    let folder = Folder::new();
    folder.fails(&format!("{RUN} --output pay.csv"), "SELECT 1", 2, "is an input");
    folder.fails(&format!("{RUN} --stats ./schema.sql"), "SELECT 1", 2, "is an input");
    folder.fails(&format!("{RUN} --output out.csv"), "SELECT 1; SELECT 2", 2, "one query");
    folder.fails(&format!("{RUN} --output out.pdf"), "SELECT 1", 2, ".parquet");
    assert_eq!((folder.read("pay.csv"), folder.read("schema.sql")), (ROWS.to_owned(), SCHEMA.to_owned()));
}

#[test]
fn sql_files_are_read_as_editors_save_them() {
    let sql = "-- größe\r\nSELECT 'é' AS a;\r\n";
    let utf16 = Vec::from_iter(format!("\u{feff}{sql}").encode_utf16().flat_map(u16::to_le_bytes));
    let folder = Folder::new().with("marked.sql", format!("\u{feff}{sql}")).with("wide.sql", utf16);
    for file in ["marked.sql", "wide.sql"] {
        assert_eq!(folder.output(&format!("{RUN} --format csv -f {file}"), ""), "a\né\n");
    }
    folder.with("old.sql", b"SELECT '\xe9'").fails(&format!("{RUN} -f old.sql"), "", 2, "UTF-8");
}

#[test]
fn faults_have_their_exit_status_and_name_their_cause() {
    let folder = Folder::new();
    folder.fails(RUN, "SELECT 1; SELECT twon FROM pay", 2, "did you mean town?");
    folder.fails(RUN, "SELECT (SELECT id FROM pay)", 2, "more than one row");
    folder.fails(RUN, &format!("SELECT {}1{}", "(".repeat(300), ")".repeat(300)), 3, "limit");
    folder.fails(&format!("{RUN} --protocol clear"), "SELECT 1", 2, "rep3");
    folder.fails(&format!("{RUN} --disable nothing"), "SELECT 1", 2, "join-order");
    folder.fails("run --schema none.sql --data .", "SELECT 1", 2, "none.sql");
    folder.fails("run --schema schema.sql --data pay.csv", "SELECT 1", 2, "needs a folder");
    let folder = folder.with("pay.csv", ROWS.replace("2024-02-29", "03/04/2024"));
    folder.fails(RUN, "SELECT paid FROM pay", 2, "--date-order");
    assert_eq!(
        folder.output(&format!("{RUN} --date-order dmy --format csv"), "SELECT max(paid) FROM pay"),
        "max\n2024-04-03\n"
    );
    folder.with("schema.sql", "CREATE TABLE pay (id BLOB)").fails(RUN, "SELECT 1", 2, "schema.sql: ");
}

#[test]
fn explain_predicts_the_run_from_row_counts_alone() {
    let folder = Folder::new();
    let sql = "SELECT town, sum(net) FROM pay GROUP BY town";
    let explain = |sizes: &str| -> Value {
        let args = format!("explain --schema schema.sql --sort radix --format json {sizes}");
        serde_json::from_str(&folder.output(&args, sql)).unwrap()
    };
    folder.output(&format!("{RUN} --sort radix --stats stats"), sql);
    let gates = &json_lines(&folder.read("stats"))[0]["and_gates"];
    assert_eq!([&explain("--data .")["and_gates"], &explain("--rows pay=2")["and_gates"]], [gates; 2]);
    assert_eq!(explain("--rows pay=1.5k")["and_gates"], explain("--rows PAY=1_500")["and_gates"]);
    folder.fails("explain --schema schema.sql --rows pya=5", sql, 2, "pay");
    folder.fails("explain --schema schema.sql", sql, 2, "--rows");
}

#[test]
fn validate_lists_every_fault() {
    let faulty = format!("{ROWS}2,Ayr,1,2,\n3,Aberystwyth,x,2,\n4,Ely,5,2,\n");
    let folder = Folder::new().with("draft.csv", faulty);
    assert_eq!(folder.output("validate --schema schema.sql --data .", ""), "./pay.csv: 2 rows, 0 faults\n");
    for target in ["pay draft.csv", "draft.csv"] {
        let outcome = folder.call(&format!("validate --schema schema.sql {target}"), "");
        assert_eq!(outcome.status, 2);
        for place in ["line 4", "line 5, column town", "line 5, column net", "line 6", "5 rows, 4 faults"] {
            assert!(outcome.out.contains(place), "{place} is not in {}", outcome.out);
        }
    }
}

#[test]
fn an_inferred_schema_reads_its_file_and_warns_of_bounds() {
    let folder = Folder::new();
    let inferred = folder.call("infer --bounds pay.csv", "");
    assert!(inferred.err.contains("public") && inferred.out.contains("CHECK"), "{}", inferred.out);
    let folder = folder.with("schema.sql", inferred.out);
    assert_eq!(folder.output(&format!("{RUN} --format csv"), "SELECT sum(net) FROM pay"), "sum\n7.25\n");
}

#[test]
fn the_demo_shows_a_noisy_answer_and_fresh_shares() {
    let out = Folder::new().output("demo", "");
    assert!(out.contains("(4 rows)") && out.contains("the answer is noisy"), "{out}");
    let noise = Vec::from_iter(out.lines().filter(|line| line.contains("from an employer")));
    assert!(noise.len() == 2 && noise[0] != noise[1], "{out}");
}

#[test]
fn the_benchmarks_run_and_price_the_rules() {
    let folder = Folder::new();
    let figures =
        |args: &str| json_lines(&folder.output(&format!("{args} --format json"), "")).remove(0)["rows"].take();
    folder.output("workloads gen made --rows 500", "");
    let query = "workloads bench --data made --only shared-patients";
    let [cold, warm] = [query, &format!("{query} --warm")].map(|args| figures(args)[0][5].as_f64().unwrap());
    assert!(warm < cold, "{warm} bytes a row when warm, and {cold} when cold");

    let worth = figures("tpch bench --only 14 --rules");
    let rules = folder.output("rules", "");
    assert_eq!(worth.as_array().unwrap().len(), rules.lines().count());
    assert!(worth.as_array().unwrap().iter().any(|row| row[1].as_f64().unwrap() > 1.05), "{worth}");
    folder.fails("tpch bench --only 23", "", 2, "q22");
}

#[test]
fn a_fault_in_the_policy_is_not_laid_to_the_schema() {
    let folder = Folder::new().with("rules.toml", "\n[[grnt]]");
    folder.fails(&format!("{RUN} --policy rules.toml"), "SELECT 1", 2, "error: in the policy, line 2");
}

#[test]
fn a_new_policy_gives_noisy_answers_and_overwrites_nothing() {
    let folder = tempfile::TempDir::new().unwrap();
    let schema = "CREATE TABLE people (id INTEGER PRIMARY KEY); CREATE TABLE \"a\"\"b\" (n INTEGER, who INTEGER REFERENCES people)";
    std::fs::write(folder.path().join("schema.sql"), schema).unwrap();
    let call = |args: &[&str]| orq_sql(folder.path(), &[args, &["--schema", "schema.sql"]].concat(), "");
    assert_eq!(call(&["policy", "new", "policy.toml"]).status, 0);
    assert_eq!(call(&["policy", "new", "policy.toml"]).status, 2);
    assert!(call(&["policy", "new"]).out.contains("person = [\"who\"]"));

    let explain = |sql| call(&["explain", "--policy", "policy.toml", "--rows", "people=9", "--rows", "a\"b=9", sql]);
    let joined = explain("SELECT count(*) FROM people JOIN \"a\"\"b\" ON id = who");
    assert!(
        joined.out.contains("it spends epsilon 0.25") && joined.out.contains("max_rows_per_person"),
        "{}",
        joined.err
    );
    assert_eq!(explain("SELECT id FROM people").status, 3);
}
