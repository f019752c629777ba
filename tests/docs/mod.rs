//! Every block of code in the manual is run or checked. `cli/src/manual.rs` also parses each `orq-sql` command.

mod blocks;
#[cfg(unix)]
mod scripts;

use std::fs;

use orq_engine::{Engine, Options};
use tempfile::TempDir;

use self::blocks::Block;
use crate::support::{Outcome, orq_sql, root};

/// Their blocks need other tools, and the tests of those tools run them.
const ELSEWHERE: [&str; 4] = ["docs/gateway.md", "docs/python.md", "docs/rust.md", "docs/spark.md"];

#[derive(Debug, PartialEq)]
enum Kind {
    /// One command and all that it prints.
    Session,
    /// In `docs/sql.md`: a query over `examples/`, and after it its result as CSV or its error.
    Query,
    Schema,
    Policy,
    Source,
    Recipe,
    /// Run by `scripts`, in the page's order.
    Script,
    /// What a script prints, or the unit that it starts.
    PartOfScript,
    /// A synopsis, a benchmark or a build: its commands are parsed.
    Parsed,
    Refusal,
    /// No code.
    Figure,
    Elsewhere,
}

fn kind(block: &Block) -> Option<Kind> {
    let commands = block.calls("orq-sql").len() + block.calls("cargo").len();
    let has_placeholders =
        block.text.contains(['[', '(']) || block.text.contains(" DIR") || block.text.contains(" SHELL");
    let starts = |start| block.text.starts_with(start);
    Some(match (&*block.page, &*block.language) {
        (page, _) if ELSEWHERE.contains(&page) => Kind::Elsewhere,
        (_, "console") => Kind::Session,
        ("docs/sql.md", "sql" | "text") => Kind::Query,
        (_, "sql") => Kind::Schema,
        ("docs/files.md", "toml") => Kind::Recipe,
        (_, "toml") => {
            if starts("url") {
                Kind::Source
            } else {
                Kind::Policy
            }
        }
        ("docs/benchmarks.md", "" | "sh") if commands > 0 => Kind::Parsed,
        (_, "sh") => Kind::Script,
        ("docs/policy.md", "text") | ("docs/deployment.md", "ini") => Kind::PartOfScript,
        (_, "") if commands == block.text.lines().count() => {
            let is_slow = block.text.contains("bench") || block.text.contains("cargo");
            if has_placeholders || is_slow { Kind::Parsed } else { Kind::Script }
        }
        ("docs/files.md", "") if starts("pay.csv, ") => Kind::Refusal,
        (_, "") if starts("SQL -> ") || starts("teams (id, ") => Kind::Figure,
        _ => return None,
    })
}

fn blocks_of(wanted: Kind) -> Vec<Block> {
    let blocks = Vec::from_iter(blocks::all().into_iter().filter(|block| kind(block).as_ref() == Some(&wanted)));
    assert!(!blocks.is_empty(), "{wanted:?}");
    blocks
}

pub fn example_queries() -> Vec<String> {
    blocks_of(Kind::Query).into_iter().filter(|block| block.language == "sql").map(|block| block.text).collect()
}

fn example(file: &str) -> String {
    fs::read_to_string(root().join("examples").join(file)).unwrap()
}

fn printed(Outcome { status, out, err }: Outcome) -> String {
    assert_eq!(status != 0, err.contains("error: "), "{err}");
    out + &err
}

#[test]
fn no_block_goes_untested() {
    for block in blocks::all() {
        assert!(kind(&block).is_some(), "no test covers this block of {}:\n{}", block.page, block.text);
    }
}

#[test]
fn the_sql_reference_is_true() {
    for pair in blocks_of(Kind::Query).chunks(2) {
        let [sql, shown] = pair else { panic!("{} has no result", pair[0].text) };
        assert_eq!([&sql.language, &shown.language], ["sql", "text"]);
        let args = ["run", "--schema", "examples/schema.sql", "--data", "examples", "--format", "csv", "-f", "-"];
        assert_eq!(printed(orq_sql(root(), &args, sql.text.as_str())), shown.text, "{}", sql.text);
    }
}

#[test]
fn the_commands_print_what_is_shown() {
    for block in blocks_of(Kind::Session) {
        let [args] = &block.calls("orq-sql")[..] else { panic!("{} is not one command", block.text) };
        let outcome = orq_sql(root(), &Vec::from_iter(args.iter().map(String::as_str)), "");
        assert_eq!(printed(outcome), block.text.replace("\\\n", "").split_once('\n').unwrap().1, "{args:?}");
    }
}

#[test]
fn the_schemas_and_policies_are_accepted() {
    let schema = example("schema.sql");
    for block in blocks_of(Kind::Schema) {
        Engine::new(&(schema.clone() + &block.text), Options::default()).unwrap();
    }
    let others = [("north_sales", "amount"), ("south_sales", "amount"), ("people", "id"), ("cards", "holder")];
    let schema =
        others.iter().fold(schema, |all, (table, column)| format!("{all} CREATE TABLE {table} ({column} INT);"));
    let policies = blocks_of(Kind::Policy);
    assert!(policies.iter().any(|block| example("policy.toml").ends_with(&block.text)));
    for block in policies {
        let mut options = Options::default();
        options.policy = Some(block.text);
        Engine::new(&schema, options).unwrap();
    }
}

/// What `validate` prints of this file.
fn validated(schema: &str, file: &str, text: &str) -> String {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("schema.sql"), schema).unwrap();
    fs::write(folder.path().join(file), text).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_orq-sql"));
    command.env_clear().current_dir(&folder).args(["validate", "--schema", "schema.sql", file]);
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn the_source_is_read_up_to_its_password() {
    for block in blocks_of(Kind::Source) {
        // Without that variable, no server is called.
        assert!(block.text.contains("password_env"));
        let said = validated(&example("schema.sql"), "staff.source", &block.text);
        assert!(said.contains("which holds the password, is not set"), "{said}");
    }
}

#[test]
fn a_value_is_refused_in_the_words_shown() {
    let schema = blocks_of(Kind::Schema).into_iter().find(|block| block.page == "docs/files.md").unwrap();
    let said = validated(&schema.text, "pay.csv", "id,grade,amount,paid\n1,junior,1,\n2,senior,-7000.00,\n");
    assert!(said.starts_with(&blocks_of(Kind::Refusal)[0].text), "{said}");
}

#[test]
fn the_recipe_reads_an_export() {
    let schema = blocks_of(Kind::Schema).into_iter().find(|block| block.page == "docs/files.md").unwrap();
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("schema.sql"), schema.text).unwrap();
    fs::write(folder.path().join("pay.toml"), &blocks_of(Kind::Recipe)[0].text).unwrap();
    let export = "Staff no.,Level,Salary,Paid\n7,1,30000,N/A\n8,2,50000,-\nTotal,,80000,\n";
    fs::write(folder.path().join("pay.csv"), export).unwrap();
    let sql = "SELECT * FROM totals ORDER BY grade";
    let outcome = orq_sql(folder.path(), &["run", "--schema", "schema.sql", "--data", ".", "--format", "csv", sql], "");
    assert_eq!(outcome.out, "grade,total\njunior,2500.00\nsenior,4166.67\n", "{}", outcome.err);
}

#[test]
fn cargo_is_asked_for_what_exists() {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    let output = cargo.current_dir(root()).args(["metadata", "--no-deps", "--offline", "--format-version=1"]).output();
    let metadata: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let has_target =
        |name: &str| packages.iter().flat_map(|it| it["targets"].as_array().unwrap()).any(|it| it["name"] == name);
    let package = |name: &str| packages.iter().find(|package| package["name"] == name);
    let here = blocks::all().into_iter().filter(|block| kind(block) != Some(Kind::Elsewhere));
    for call in here.flat_map(|block| block.calls("cargo")) {
        let mut words = call.iter().map(String::as_str).take_while(|word| *word != "--");
        assert!(matches!(words.next(), Some("run" | "test" | "install" | "bench" | "doc")), "{call:?}");
        while let Some(word) = words.next() {
            let mut value = || words.next().unwrap();
            let exists = match word {
                "--example" | "--test" => has_target(value()),
                "-p" => package(value()).is_some(),
                "--git" => !value().is_empty() && package(value()).is_some(),
                "--path" => root().join(value()).join("src/main.rs").exists(),
                "--features" => value().split(',').all(|it| package("orq-sql").unwrap()["features"].get(it).is_some()),
                _ => ["--release", "--locked", "--open"].contains(&word) || !word.starts_with('-'),
            };
            assert!(exists, "{word} in {call:?}");
        }
    }
}
