//! Every block of code in the manual is run or checked. `cli/src/manual.rs` also parses each `orq-sql` command.

mod blocks;
mod linkage;
#[cfg(unix)]
mod scripts;

use std::fs;

use orq_engine::{Engine, Options};
use tempfile::TempDir;

use self::blocks::Block;
use crate::support::{Outcome, example_file, orq_sql, root};

/// The blocks of these pages need other tools, and the tests of those tools run them.
const ELSEWHERE: [&str; 4] = ["docs/gateway.md", "docs/python.md", "docs/rust.md", "docs/spark.md"];

/// What a block is, which decides how it is tested.
#[derive(Debug, PartialEq)]
enum BlockKind {
    /// The block is one command and all that it prints.
    Session,
    /// The block is a query over `examples/` in `docs/sql.md`, or the CSV result or the error that follows one.
    Query,
    /// The block is the schema or the query of `docs/linkage.md`.
    Linkage,
    Schema,
    Policy,
    Source,
    Recipe,
    /// The `scripts` module runs these blocks, in their page's order.
    Script,
    /// The block is what a script prints, or the systemd unit that it starts.
    PartOfScript,
    /// The block is a synopsis, a benchmark or a build, so its commands are only parsed.
    Parsed,
    Refusal,
    /// The block holds no code.
    Figure,
    Elsewhere,
}

fn kind(block: &Block) -> Option<BlockKind> {
    let commands = block.calls("orq-sql").len() + block.calls("cargo").len();
    let has_placeholders =
        block.text.contains(['[', '(']) || block.text.contains(" DIR") || block.text.contains(" SHELL");
    let starts = |start| block.text.starts_with(start);
    let kind = match (&*block.page, &*block.language) {
        (page, _) if ELSEWHERE.contains(&page) => BlockKind::Elsewhere,
        // These start Ray, which the Python package's tests do, or need Kubernetes.
        ("docs/workers.md", "shell" | "yaml") => BlockKind::Elsewhere,
        (_, "console") => BlockKind::Session,
        ("docs/sql.md", "sql" | "text") => BlockKind::Query,
        ("docs/linkage.md", "sql") => BlockKind::Linkage,
        (_, "sql") => BlockKind::Schema,
        ("docs/files.md", "toml") => BlockKind::Recipe,
        (_, "toml") if starts("url") => BlockKind::Source,
        (_, "toml") => BlockKind::Policy,
        ("docs/benchmarks.md", "" | "sh") if commands > 0 => BlockKind::Parsed,
        (_, "sh") => BlockKind::Script,
        ("docs/policy.md" | "docs/rivals.md", "text") | ("docs/deployment.md", "ini") => BlockKind::PartOfScript,
        (_, "") if commands == block.text.lines().count() => {
            let is_slow = block.text.contains("bench") || block.text.contains("cargo");
            if has_placeholders || is_slow { BlockKind::Parsed } else { BlockKind::Script }
        }
        ("docs/files.md", "") if starts("pay.csv, ") => BlockKind::Refusal,
        (_, "") if starts("SQL -> ") || starts("teams (id, ") => BlockKind::Figure,
        _ => return None,
    };
    Some(kind)
}

fn blocks_of(wanted: BlockKind) -> Vec<Block> {
    let blocks = Vec::from_iter(blocks::all().into_iter().filter(|block| kind(block).as_ref() == Some(&wanted)));
    assert!(!blocks.is_empty(), "{wanted:?}");
    blocks
}

pub fn example_queries() -> Vec<String> {
    blocks_of(BlockKind::Query).into_iter().filter(|block| block.language == "sql").map(|block| block.text).collect()
}

fn printed(outcome: Outcome) -> String {
    let Outcome { status, out, err } = outcome;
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
    for pair in blocks_of(BlockKind::Query).chunks(2) {
        let [sql, shown] = pair else { panic!("{} has no result", pair[0].text) };
        assert_eq!([&sql.language, &shown.language], ["sql", "text"]);
        let args = ["run", "--schema", "examples/schema.sql", "--data", "examples", "--format", "csv", "-f", "-"];
        assert_eq!(printed(orq_sql(root(), &args, sql.text.as_str())), shown.text, "{}", sql.text);
    }
}

#[test]
fn the_commands_print_what_is_shown() {
    for block in blocks_of(BlockKind::Session) {
        let [args] = &block.calls("orq-sql")[..] else { panic!("{} is not one command", block.text) };
        let outcome = orq_sql(root(), &Vec::from_iter(args.iter().map(String::as_str)), "");
        assert_eq!(printed(outcome), block.text.replace("\\\n", "").split_once('\n').unwrap().1, "{args:?}");
    }
}

#[test]
fn the_schemas_and_policies_are_accepted() {
    let mut schema = example_file("schema.sql");
    for block in blocks_of(BlockKind::Schema) {
        Engine::new(&(schema.clone() + &block.text), Options::default()).unwrap();
    }
    schema += &example_file("banks/schema.sql");
    let others = [("north_sales", "amount"), ("south_sales", "amount"), ("people", "id"), ("cards", "holder")];
    for (table, column) in others {
        schema += &format!(" CREATE TABLE {table} ({column} INT);");
    }
    let policies = blocks_of(BlockKind::Policy);
    assert!(policies.iter().any(|block| example_file("policy.toml").ends_with(&block.text)));
    for block in policies {
        let mut options = Options::default();
        options.policy = Some(block.text);
        Engine::new(&schema, options).unwrap();
    }
}

/// Returns what `validate` prints for a file with this name and text.
fn validated(schema: &str, file: &str, text: &str) -> String {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("schema.sql"), schema).unwrap();
    fs::write(folder.path().join(file), text).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_orq-sql"));
    command.env_clear().current_dir(&folder).args(["validate", "--schema", "schema.sql", file]);
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn the_banks_files_are_those_that_are_shown() {
    let files = ["schema.sql", "market.toml", "screening.toml"].map(|name| example_file(&format!("banks/{name}")));
    let shown = [blocks_of(BlockKind::Schema), blocks_of(BlockKind::Policy)].into_iter().flatten();
    let shown = Vec::from_iter(shown.filter(|block| block.page == "docs/rivals.md"));
    assert_eq!(shown.len(), files.len());
    for (file, block) in files.iter().zip(shown) {
        assert!(file.ends_with(&block.text), "{}", block.text);
    }
}

#[test]
fn the_source_is_read_up_to_its_password() {
    for block in blocks_of(BlockKind::Source) {
        // Without that variable, no server is called.
        assert!(block.text.contains("password_env"));
        let said = validated(&example_file("schema.sql"), "staff.source", &block.text);
        assert!(said.contains("which holds the password, is not set"), "{said}");
    }
}

#[test]
fn a_value_is_refused_in_the_words_shown() {
    let schema = blocks_of(BlockKind::Schema).into_iter().find(|block| block.page == "docs/files.md").unwrap();
    let said = validated(&schema.text, "pay.csv", "id,grade,amount,paid\n1,junior,1,\n2,senior,-7000.00,\n");
    assert!(said.starts_with(&blocks_of(BlockKind::Refusal)[0].text), "{said}");
}

#[test]
fn the_recipe_reads_an_export() {
    let schema = blocks_of(BlockKind::Schema).into_iter().find(|block| block.page == "docs/files.md").unwrap();
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("schema.sql"), schema.text).unwrap();
    fs::write(folder.path().join("pay.toml"), &blocks_of(BlockKind::Recipe)[0].text).unwrap();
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
    let targets = Vec::from_iter(packages.iter().flat_map(|package| package["targets"].as_array().unwrap()));
    let has_target = |name: &str| targets.iter().any(|target| target["name"] == name);
    let package = |name: &str| packages.iter().find(|package| package["name"] == name);
    let here = blocks::all().into_iter().filter(|block| kind(block) != Some(BlockKind::Elsewhere));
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
                "--features" => {
                    value().split(',').all(|feature| package("orq-sql").unwrap()["features"].get(feature).is_some())
                }
                _ => ["--release", "--locked", "--open"].contains(&word) || !word.starts_with('-'),
            };
            assert!(exists, "{word} in {call:?}");
        }
    }
}
