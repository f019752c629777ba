//! `infer` and `validate`: what an owner does with a file before anything is shared.

use std::path::{Path, PathBuf};

use clap::Args;
use orq_catalog::{Schema, Table, Value};
use orq_engine::{Engine, Options};
use orq_error::{escape_controls, excerpt};
use orq_ingest::{ColumnSummary, MAX_LISTED_FAULTS, name_of};

use crate::failure::{Failure, Result};
use crate::options::{ReadArgs, SchemaArgs, folder, table_named};
use crate::output::{counted, note, print, tell};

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

pub fn infer(args: InferArgs) -> Result {
    let mut told = Vec::new();
    for file in &args.files {
        let proposal = orq_ingest::infer(file, &args.read.options(), args.bounds)?;
        print(&proposal.sql)?;
        for text in proposal.notes {
            if !told.contains(&text) {
                note(&text);
                told.push(text);
            }
        }
    }
    Ok(())
}

#[derive(Args)]
#[command(override_usage = "orq-sql validate --schema <FILE> [OPTIONS] ([TABLE] <FILE> | --data <DIR>)")]
pub struct ValidateArgs {
    /// The table and its file. Without the table, it is named like the file or its folder, or is the schema's only one
    #[arg(value_name = "[TABLE] FILE", num_args = 1..=2, required_unless_present = "data", conflicts_with = "data")]
    target: Vec<PathBuf>,
    /// Check the files of all tables in this folder, each on its own
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    schema: SchemaArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn validate(args: ValidateArgs) -> Result {
    let engine = args.schema.engine(Options::default(), &args.read)?;
    let schema = engine.schema();
    let mut faults = 0;
    match (&args.data, &args.target[..]) {
        (Some(data), _) => {
            for table in &schema.tables {
                match orq_ingest::find_parts(folder(data)?, &table.name) {
                    Ok(parts) => {
                        for part in parts {
                            faults += list_faults(&engine, table, &part.path)?;
                        }
                    }
                    Err(missing) => faults += print(&format!("{missing}\n")).map(|()| 1)?,
                }
            }
        }
        (None, [table, file]) => faults = list_faults(&engine, table_named(schema, &table.to_string_lossy())?, file)?,
        (None, files) => faults = list_faults(&engine, table_of(schema, &files[0])?, &files[0])?,
    }
    if faults == 0 { Ok(()) } else { Err(Failure::invalid(format!("found {}", counted(faults, "fault")))) }
}

fn table_of<'a>(schema: &'a Schema, file: &Path) -> Result<&'a Table> {
    let names = [Some(name_of(file)), file.parent().map(name_of)];
    let named = names.into_iter().flatten().find_map(|name| table_named(schema, &name).ok());
    named.or(schema.tables.first().filter(|_| schema.tables.len() == 1)).ok_or_else(|| {
        Failure::invalid(format!("no table is named like {}: put the table's name before it", file.display()))
    })
}

/// Prints what is wrong with the file, and gives the number of faults.
fn list_faults(engine: &Engine, table: &Table, file: &Path) -> Result<usize> {
    let (report, failed_checks) = match engine.validate(&table.name, file) {
        Ok(found) => found,
        Err(unreadable) => return print(&format!("{unreadable}\n")).map(|()| 1),
    };
    for text in &report.notes {
        note(text);
    }
    let faults = report.faults.len() + report.unlisted_faults + failed_checks.len();
    let messages = report.faults.iter().map(ToString::to_string).chain(failed_checks);
    for fault in messages.take(MAX_LISTED_FAULTS) {
        print(&format!("{fault}\n"))?;
    }
    let unlisted = match faults {
        ..=MAX_LISTED_FAULTS => String::new(),
        _ => format!(", of which {MAX_LISTED_FAULTS} are listed"),
    };
    let name = escape_controls(&file.to_string_lossy()).into_owned();
    print(&format!("{name}: {}, {}{unlisted}\n", counted(report.rows, "row"), counted(faults, "fault")))?;
    if faults == 0 {
        for column in &report.columns {
            tell(summary(column));
        }
    }
    Ok(faults)
}

/// What was read of a column, so that its owner can see a misreading before nobody can.
fn summary(column: &ColumnSummary) -> String {
    let shown = |value: &Value| match value {
        Value::Text(text) => format!("'{}'", excerpt(text)),
        other => other.to_string(),
    };
    let range = match column.least {
        Value::Null => "no values".to_owned(),
        _ => format!("least {}, greatest {}", shown(&column.least), shown(&column.greatest)),
    };
    format!("  {}: {}, {range}", excerpt(&column.name), counted(column.nulls, "NULL"))
}
