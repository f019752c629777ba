//! `federated`: the queries that systems with online owners measure, timed from the owners' Parquet files.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Args, Subcommand};
use orq_catalog::{DEFAULT_TEXT_BYTES, Schema, Value};
use orq_engine::federation::files::folder;
use orq_engine::{Engine, Stats};
use orq_workloads::federated::{CONSENT, OWNERS, QUERIES, SCHEMA, part};

use super::benchmark::{NamedQuery, scratch_folder, select_queries, unwritable};
use super::report::{Figure, mean_bytes_sent, text_heading};
use crate::failure::{Failure, Result};
use crate::options::EngineArgs;
use crate::output::{OutputArgs, Printer, note, tell};

const FIGURES: [Figure; 5] = [
    Figure { name: "seconds", scale: 2 },
    Figure { name: "after_reading", scale: 2 },
    Figure { name: "rounds", scale: 0 },
    Figure { name: "mb_a_party", scale: 2 },
    Figure { name: "mb_from_owners", scale: 2 },
];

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
    let unwritable = |why| unwritable(dir, why);
    let schema = Schema::parse(SCHEMA, DEFAULT_TEXT_BYTES).map_err(Failure::failed)?;
    for (table, (name, owners)) in schema.tables.iter().zip(OWNERS) {
        std::fs::create_dir_all(dir.join(name)).map_err(unwritable)?;
        let headings = Vec::from_iter(table.columns.iter().map(|column| (column.name.clone(), column.ty)));
        for owner in *owners {
            let path = dir.join(name).join(owner).with_extension("parquet");
            orq_export::write_file(&path, &headings, orq_export::Rows::Whole(&part(name, owner, rows)), true)?;
        }
    }
    std::fs::create_dir_all(dir.join("queries")).map_err(unwritable)?;
    for (name, sql) in QUERIES {
        std::fs::write(dir.join(format!("queries/{name}.sql")), sql).map_err(unwritable)?;
    }
    std::fs::write(dir.join("schema.sql"), SCHEMA).map_err(unwritable)?;
    std::fs::write(dir.join("consent.toml"), CONSENT).map_err(unwritable)
}

fn bench(args: &BenchArgs) -> Result {
    let queries = select_queries(NamedQuery::list(QUERIES), &args.only)?;
    let mut options = args.engine.options()?;
    options.federated = true;
    if args.consent {
        options.policy = Some(CONSENT.to_owned());
    }
    let mut printer = Printer::new(&args.output)?;
    let scratch = scratch_folder()?;
    let data = match &args.data {
        Some(data) => folder(data)?,
        None => {
            generate(scratch.path(), args.size.rows)?;
            scratch.path()
        }
    };
    let mut rows = Vec::new();
    for NamedQuery { name, sql } in queries {
        let start = Instant::now();
        let mut engine = Engine::new(SCHEMA, options.clone())?;
        engine.use_folder(data);
        let Some(answer) = engine.run(&sql)?.pop() else { continue };
        let seconds = start.elapsed().as_secs_f64();
        let stats = answer.stats;
        printer.stats(&stats.to_json())?;
        tell(format_args!("{name} took {seconds:.2} s"));
        rows.push(report_row(name, seconds, &stats));
    }
    let mut headings = vec![text_heading("query")];
    headings.extend(FIGURES.iter().map(Figure::heading));
    headings.push(text_heading("revealed"));
    printer.rows(&headings, &rows)
}

/// `seconds` includes the reading of the owners' files, which the engine's own figure leaves out.
fn report_row(query: String, seconds: f64, stats: &Stats) -> Vec<Value> {
    let numbers =
        [seconds, stats.seconds, stats.rounds as f64, mean_bytes_sent(stats) / 1e6, stats.sharing_bytes as f64 / 1e6];
    let mut row = vec![Value::from(query)];
    for (figure, number) in FIGURES.iter().zip(numbers) {
        row.push(figure.rounded(number));
    }
    let leaks = Vec::from_iter(stats.revealed.iter().map(|leak| format!("{} to {}", leak.what, leak.to.join(", "))));
    row.push(if leaks.is_empty() { "nothing".into() } else { leaks.join("; ").into() });
    row
}
