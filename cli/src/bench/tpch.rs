//! `tpch`: the 22 queries of TPC-H.

use std::io;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use orq_engine::Answer;
use orq_tpch::Format;

use super::benchmark::{Benchmark, NamedQuery};
use super::suite::{self, BenchArgs};
use crate::failure::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Write the eight tables, their schema and the 22 queries into a folder
    Gen {
        /// The folder; it is made if need be
        dir: PathBuf,
        /// How the tables are written: csv or tbl
        #[arg(long, default_value = "csv")]
        format: Format,
        #[command(flatten)]
        shape: Shape,
    },
    /// Run the queries and print what each cost. At scale 1 the answers are checked against the published ones
    Bench {
        #[command(flatten)]
        shape: Shape,
        #[command(flatten)]
        args: Box<BenchArgs>,
    },
}

#[derive(Args)]
pub struct Shape {
    /// The scale factor: 1 is six million line items
    #[arg(long, default_value = "0.01", value_parser = scale)]
    sf: f64,
    /// Leave the columns' domains out of the schema
    #[arg(long)]
    no_checks: bool,
    /// Leave primary and foreign keys out of the schema
    #[arg(long)]
    no_keys: bool,
}

pub fn main(command: Command) -> Result {
    match command {
        Command::Gen { dir, format, shape } => suite::generate(&Tpch { shape, format }, &dir),
        Command::Bench { shape, args } => suite::bench(&Tpch { shape, format: Format::Tbl }, &args),
    }
}

fn scale(text: &str) -> std::result::Result<f64, String> {
    let scales = orq_tpch::SCALES;
    let scale = text.parse().ok().filter(|scale| scales.contains(scale));
    scale.ok_or_else(|| format!("expected a number from {} to {}", scales.start(), scales.end()))
}

struct Tpch {
    shape: Shape,
    format: Format,
}

impl Benchmark for Tpch {
    fn schema(&self) -> String {
        let Shape { sf, no_checks, no_keys } = self.shape;
        if no_keys { orq_tpch::schema_without_keys(sf, !no_checks) } else { orq_tpch::schema(sf, !no_checks) }
    }

    fn queries(&self) -> Vec<NamedQuery> {
        let query =
            |number| NamedQuery { name: format!("q{number}"), sql: orq_tpch::query(number, self.shape.sf) + ";\n" };
        orq_tpch::QUERIES.map(query).collect()
    }

    fn row_counts(&self) -> Vec<(&'static str, usize)> {
        orq_tpch::row_counts(self.shape.sf).map(|(table, rows)| (table, rows as usize)).into()
    }

    fn generate(&self, dir: &Path) -> io::Result<()> {
        orq_tpch::generate(self.shape.sf, dir, self.format)
    }

    fn check(&self, query: &str, answer: &Answer) -> Option<std::result::Result<(), String>> {
        // Answers are published only for scale 1.
        if self.shape.sf != 1.0 {
            return None;
        }
        let number = query.strip_prefix('q')?.parse().ok()?;
        let rows = Vec::from_iter(answer.rows.iter().map(|row| row.iter().map(ToString::to_string).collect()));
        Some(orq_tpch::check_answer(number, &rows))
    }
}
