//! `upload` and `withdraw`: an owner secret-shares its rows to the parties, or has them deleted.

use std::path::PathBuf;

use clap::Args;
use orq_engine::federation::{Padding, UploadMode};

use super::home::HomeArgs;
use crate::failure::Result;
use crate::options::{ReadArgs, row_count};
use crate::output::{counted, tell};
use crate::progress::ClientProgress;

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
    /// Replace this owner's rows in the partitions that the file has rows in, and keep the other partitions
    #[arg(long, conflicts_with_all = ["replace", "append"])]
    replace_partitions: bool,
    /// Fill each part up to this many rows with dummies [default: outside a trial, to at least 256 and then by at most 7%]
    #[arg(long, value_name = "ROWS", value_parser = row_count)]
    pad: Option<usize>,
    /// Add no dummies, so that the true count becomes public
    #[arg(long, conflicts_with = "pad")]
    no_pad: bool,
    #[command(flatten)]
    read: ReadArgs,
}

/// Returns the mode that `--replace` or `--append` asks for.
pub fn chosen_mode(replace: bool, append: bool) -> Option<UploadMode> {
    if replace {
        Some(UploadMode::Replace)
    } else if append {
        Some(UploadMode::Append)
    } else {
        None
    }
}

pub fn upload(args: UploadArgs) -> Result {
    let mut client = args.home.client()?;
    let progress = ClientProgress::watching(&mut client);
    let federation = client.home().federation();
    let position = federation.table(&args.table)?;
    let table = &federation.schema().tables[position];
    let otherwise = if args.replace_partitions { UploadMode::ReplacePartitions } else { UploadMode::First };
    let mode = chosen_mode(args.replace, args.append).unwrap_or(otherwise);
    let padding = Padding::of(args.pad, args.no_pad)?;
    let (sent, rows) = progress.after(client.upload_file(position, &args.file, &args.read.options(), mode, padding))?;
    let sent = counted(sent, "row");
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
    /// Delete only the partitions that meet this condition on the partition column, such as "day < DATE '2026-01-01'"
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    condition: Option<String>,
}

pub fn withdraw(args: WithdrawArgs) -> Result {
    let mut client = args.home.client()?;
    let progress = ClientProgress::watching(&mut client);
    let rows = progress.after(match &args.condition {
        Some(condition) => client.withdraw_where(&args.table, condition),
        None => client.withdraw(&args.table),
    })?;
    tell(format!("withdrew {} from {}", counted(rows, "row"), args.table));
    Ok(())
}
