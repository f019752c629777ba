//! `infer`: proposes a table's schema from an owner's file.

use std::path::PathBuf;

use clap::Args;

use crate::failure::Result;
use crate::options::ReadArgs;
use crate::output::{note, print};

#[derive(Args)]
pub struct InferArgs {
    /// Text, Parquet or workbook files, or folders of parts; each gives a table of its name
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Add NOT NULL and CHECK bounds that the values pass. They become public with the schema
    #[arg(long)]
    bounds: bool,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn main(args: InferArgs) -> Result {
    let mut noted = Vec::new();
    for file in &args.files {
        let proposal = orq_ingest::infer(file, &args.read.options(), args.bounds)?;
        print(&proposal.sql)?;
        for text in proposal.notes {
            if !noted.contains(&text) {
                note(&text);
                noted.push(text);
            }
        }
    }
    Ok(())
}
