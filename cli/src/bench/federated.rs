//! `federated`: the queries that systems with online owners measure, timed from the owners' Parquet files.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Args, Subcommand};
use orq_catalog::{DEFAULT_TEXT_BYTES, Schema, SqlType, Value};
use orq_engine::Engine;
use orq_workloads::federated::{CONSENT, OWNERS, QUERIES, SCHEMA, part};

use super::{NAME, chosen, figures, rounded};
use crate::failure::{Failure, Result};
use crate::options::EngineArgs;
use crate::output::{OutputArgs, Printer, note, tell};

#[derive(Subcommand)]
pub enum Command {
    /// Write each owner's made-up tables, their schema, a policy and the queries into a folder
    Gen {
        /// The folder; it is made if need be
        dir: PathBuf,
        #[command(flatten)]
        size: Size,
    },
    /// Run the queries with the owners online, and print what each cost and revealed
    Bench(Box<BenchArgs>),
}

#[derive(Args)]
pub struct Size {
    /// The rows that each owner has of each of its tables
    #[arg(long, value_name = "N", default_value = "100000", value_parser = super::workloads::size)]
    rows: usize,
}

#[derive(Args)]
pub struct BenchArgs {
    #[command(flatten)]
    size: Size,
    /// Run only these queries
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Use the files that `gen` wrote, instead of making them anew
    #[arg(long, value_name = "DIR", conflicts_with = "rows")]
    data: Option<PathBuf>,
    /// Run under the policy that `gen` writes, in which owners show their join keys to some
    #[arg(long)]
    consent: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn main(command: Command) -> Result {
    match command {
        Command::Gen { dir, size } => {
            generate(&dir, size.rows)?;
            let dir = dir.display();
            note(format!(
                "now try: orq-sql run --federated --schema {dir}/schema.sql --data {dir} -f {dir}/queries/q12.sql"
            ));
            Ok(())
        }
        Command::Bench(args) => bench(&args),
    }
}

fn generate(dir: &Path, rows: usize) -> Result {
    let unwritable = |why: std::io::Error| Failure::invalid(format!("cannot write into {}: {why}", dir.display()));
    let schema = Schema::parse(SCHEMA, DEFAULT_TEXT_BYTES).map_err(Failure::failed)?;
    for (table, (name, owners)) in schema.tables.iter().zip(OWNERS) {
        std::fs::create_dir_all(dir.join(name)).map_err(unwritable)?;
        let headings = Vec::from_iter(table.columns.iter().map(|column| (column.name.clone(), column.ty)));
        for owner in *owners {
            let path = dir.join(name).join(owner).with_extension("parquet");
            orq_export::write_file(&path, &headings, &part(name, owner, rows), true)?;
        }
    }
    std::fs::create_dir_all(dir.join("queries")).map_err(unwritable)?;
    let queries = QUERIES.iter().map(|(name, sql)| (format!("queries/{name}.sql"), *sql));
    let mut files = queries.chain([("schema.sql".to_owned(), SCHEMA), ("consent.toml".to_owned(), CONSENT)]);
    files.try_for_each(|(name, text)| std::fs::write(dir.join(name), text)).map_err(unwritable)
}

fn bench(args: &BenchArgs) -> Result {
    let queries = QUERIES.iter().map(|&(name, sql)| (name.to_owned(), sql.to_owned())).collect();
    let queries = chosen(queries, &args.only)?;
    let mut options = args.engine.options()?;
    options.federated = true;
    if args.consent {
        options.policy = Some(CONSENT.to_owned());
    }
    let mut printer = Printer::new(&args.output)?;
    let scratch =
        tempfile::tempdir().map_err(|why| Failure::failed(format!("cannot make a folder for data: {why}")))?;
    let data = match &args.data {
        Some(data) => crate::options::folder(data)?,
        None => generate(scratch.path(), args.size.rows).map(|()| scratch.path())?,
    };
    let mut rows = Vec::new();
    for (name, sql) in queries {
        let start = Instant::now();
        let mut engine = Engine::new(SCHEMA, options.clone())?;
        engine.use_folder(data);
        let Some(answer) = engine.run(&sql)?.pop() else { continue };
        let seconds = start.elapsed().as_secs_f64();
        let stats = answer.stats;
        printer.stats(&stats.to_json())?;
        tell(format_args!("{name} took {seconds:.2} s"));
        let [after_reading, _, rounds, sent, _] = figures(&stats);
        let leaks =
            Vec::from_iter(stats.revealed.iter().map(|leak| format!("{} to {}", leak.what, leak.to.join(", "))));
        let revealed = if leaks.is_empty() { "nothing".to_owned() } else { leaks.join("; ") };
        let numbers = [seconds, after_reading, rounds, sent, stats.sharing_bytes as f64 / 1e6];
        let numbers = numbers.into_iter().zip(FIGURES).map(|(number, (_, digits))| rounded(number, digits));
        rows.push(Vec::from_iter([Value::from(name)].into_iter().chain(numbers).chain([revealed.into()])));
    }
    let numbers = FIGURES.map(|(name, scale)| (name, SqlType::Decimal { precision: 18, scale }));
    let headings = [("query", NAME)].into_iter().chain(numbers).chain([("revealed", NAME)]);
    printer.rows(&Vec::from_iter(headings.map(|(name, ty)| (name.to_owned(), ty))), &rows)
}

/// Each figure's heading, and its digits after the point.
const FIGURES: [(&str, u32); 5] =
    [("seconds", 2), ("after_reading", 2), ("rounds", 0), ("mb_a_party", 2), ("mb_from_owners", 2)];
