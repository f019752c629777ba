//! `upload` and `withdraw`.

use std::path::PathBuf;

use clap::Args;
use orq_engine::federation::{Padding, UploadMode};
use orq_engine::owner::Holding;
use orq_planner::TableRead;

use super::HomeArgs;
use super::bar::Bar;
use crate::failure::Result;
use crate::options::{ReadArgs, row_count};
use crate::output::{counted, note, tell};

#[derive(Args)]
pub struct UploadArgs {
    /// A table of the schema
    table: String,
    /// A .csv, .tsv, .tbl, .parquet, .xlsx, .sqlite or .source file
    file: PathBuf,
    #[command(flatten)]
    home: HomeArgs,
    /// Put these rows in the place of this owner's earlier ones
    #[arg(long, conflicts_with = "append")]
    replace: bool,
    /// Add these rows to this owner's earlier ones
    #[arg(long)]
    append: bool,
    /// Fill up to this many rows with dummies [default: outside a trial, to at least 256 and then by at most 7%]
    #[arg(long, value_name = "ROWS", value_parser = row_count)]
    pad: Option<usize>,
    /// Add no dummies, so that the true count becomes public
    #[arg(long, conflicts_with = "pad")]
    no_pad: bool,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn upload(args: UploadArgs) -> Result {
    let mut client = args.home.client()?;
    let bar = Bar::watching(&mut client);
    let federation = client.home().federation();
    let place = federation.table(&args.table)?;
    let table = &federation.schema().tables[place];
    let read = TableRead { table: place, columns: (0..table.columns.len()).collect() };
    let (part, notes) = Holding::open(&args.file, (federation.schema(), &read), &args.read.options(), false)?;
    let data = part.rows(&[])?;
    for text in notes.iter() {
        note(text);
    }
    let mode = match (args.replace, args.append) {
        (true, _) => UploadMode::Replace,
        (_, true) => UploadMode::Append,
        _ => UploadMode::First,
    };
    let rows = bar.after(client.upload(place, &data, mode, Padding::of(args.pad, args.no_pad)?))?;
    let sent = counted(data.rows, "row");
    let owner = &client.home().member().name;
    tell(format!("uploaded {sent}; the parties count {} of {owner} in {}", counted(rows, "row"), table.name));
    Ok(())
}

#[derive(Args)]
pub struct WithdrawArgs {
    /// A table of the schema
    table: String,
    #[command(flatten)]
    home: HomeArgs,
}

pub fn withdraw(args: WithdrawArgs) -> Result {
    let mut client = args.home.client()?;
    let rows = Bar::watching(&mut client).after(client.withdraw(&args.table))?;
    tell(format!("withdrew {} from {}", counted(rows, "row"), args.table));
    Ok(())
}
