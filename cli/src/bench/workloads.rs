//! `workloads`: queries of the kinds that the relational MPC literature measures.

use std::io;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use super::benchmark::{Benchmark, NamedQuery};
use super::suite::{self, BenchArgs};
use crate::failure::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Write made-up tables, their schema and the queries into a folder
    Gen {
        /// The folder; it is made if need be
        dir: PathBuf,
        #[command(flatten)]
        workloads: Workloads,
    },
    /// Run the queries and print what each cost
    Bench {
        #[command(flatten)]
        workloads: Workloads,
        #[command(flatten)]
        args: Box<BenchArgs>,
    },
}

#[derive(Args)]
pub struct Workloads {
    /// The rows of the largest tables
    #[arg(long, value_name = "N", default_value = "20000", value_parser = size)]
    rows: usize,
}

pub fn main(command: Command) -> Result {
    match command {
        Command::Gen { dir, workloads } => suite::generate(&workloads, &dir),
        Command::Bench { workloads, args } => suite::bench(&workloads, &args),
    }
}

pub(super) fn size(text: &str) -> std::result::Result<usize, String> {
    let sizes = orq_workloads::SIZES;
    let rows = crate::options::row_count(text)?;
    if !sizes.contains(&rows) {
        return Err(format!("expected {} to {} rows", sizes.start(), sizes.end()));
    }
    Ok(rows)
}

impl Benchmark for Workloads {
    fn schema(&self) -> String {
        orq_workloads::SCHEMA.to_owned()
    }

    fn queries(&self) -> Vec<NamedQuery> {
        NamedQuery::list(orq_workloads::QUERIES)
    }

    fn row_counts(&self) -> Vec<(&'static str, usize)> {
        orq_workloads::tables(self.rows).iter().map(|table| (table.name, table.len())).collect()
    }

    fn generate(&self, dir: &Path) -> io::Result<()> {
        orq_workloads::generate(self.rows, dir)
    }
}
