//! `validate`: checks an owner's files against the schema, before anything is shared.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use orq_catalog::{Schema, Table, Value};
use orq_engine::federation::Home;
use orq_engine::federation::files::folder;
use orq_engine::{Engine, Options};
use orq_error::{escape_controls, excerpt};
use orq_ingest::{ColumnSummary, MAX_LISTED_FAULTS, name_of};

use crate::failure::{Failure, Result};
use crate::options::{ReadArgs, SchemaArgs, table_named};
use crate::output::{counted, note, print, tell};

#[derive(Args)]
#[command(
    override_usage = "orq-sql validate (--schema <FILE> | --home <DIR>) [OPTIONS] ([TABLE] <FILE> | --data <DIR>)"
)]
#[command(group = ArgGroup::new("source").required(true))]
#[command(mut_arg("schema", |schema| schema.required(false).group("source")))]
pub struct ValidateArgs {
    /// The table and its file. Without the table, it is named like the file or its folder, or is the schema's only one
    #[arg(value_name = "[TABLE] FILE", num_args = 1..=2, required_unless_present = "data", conflicts_with = "data")]
    target: Vec<PathBuf>,
    /// Check the files of all tables in this folder, each on its own
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Take the schema from this member's folder
    #[arg(long, value_name = "DIR", group = "source", conflicts_with = "text_bytes")]
    home: Option<PathBuf>,
    #[command(flatten)]
    schema: Option<SchemaArgs>,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn main(args: ValidateArgs) -> Result {
    let mut options = Options::default();
    let home = args.home.as_deref().map(Home::open).transpose()?;
    let owner = home.as_ref().map(Home::name);
    let engine = match (&home, &args.schema) {
        (Some(Home { federation, .. }), _) => {
            options.read = args.read.options();
            options.text_bytes = federation.schema.text_bytes;
            Engine::new(&federation.schema_sql, options)?
        }
        (None, Some(schema)) => schema.engine(options, &args.read)?,
        (None, None) => return Err(Failure::invalid("pass --home or --schema")),
    };
    let schema = engine.schema();
    let faults = match (&args.data, &args.target[..]) {
        (Some(data), _) => validate_folder(&engine, data)?,
        (None, [table, file]) => validate_file(&engine, table_named(schema, &table.to_string_lossy())?, owner, file)?,
        (None, files) => validate_file(&engine, table_of(schema, &files[0])?, owner, &files[0])?,
    };
    if faults > 0 {
        return Err(Failure::invalid(format!("found {}", counted(faults, "fault"))));
    }
    Ok(())
}

/// Returns the table that is named like the file or its folder, or else the schema's only one.
fn table_of<'a>(schema: &'a Schema, file: &Path) -> Result<&'a Table> {
    let names = [Some(name_of(file)), file.parent().map(name_of)];
    for name in names.into_iter().flatten() {
        if let Ok(table) = table_named(schema, &name) {
            return Ok(table);
        }
    }
    match &schema.tables[..] {
        [only] => Ok(only),
        _ => {
            Err(Failure::invalid(format!("no table is named like {}: put the table's name before it", file.display())))
        }
    }
}

/// Validates every table's files, and returns the number of faults. A table without files is one fault.
fn validate_folder(engine: &Engine, data: &Path) -> Result<usize> {
    let mut faults = 0;
    for table in &engine.schema().tables {
        match orq_ingest::find_parts(folder(data)?, &table.name) {
            Ok(parts) => {
                for part in parts {
                    faults += validate_file(engine, table, Some(&part.owner), &part.path)?;
                }
            }
            Err(missing) => {
                print(&format!("{missing}\n"))?;
                faults += 1;
            }
        }
    }
    Ok(faults)
}

/// Prints what is wrong with the file, and returns the number of faults.
fn validate_file(engine: &Engine, table: &Table, owner: Option<&str>, file: &Path) -> Result<usize> {
    let (report, failed_checks) = match engine.validate_for(&table.name, owner, file) {
        Ok(found) => found,
        Err(unreadable) => {
            print(&format!("{unreadable}\n"))?;
            return Ok(1);
        }
    };
    for text in &report.notes {
        note(text);
    }
    let faults = report.faults.len() + report.unlisted_faults + failed_checks.len();
    let messages = report.faults.iter().map(ToString::to_string).chain(failed_checks);
    for fault in messages.take(MAX_LISTED_FAULTS) {
        print(&format!("{fault}\n"))?;
    }
    let unlisted =
        if faults > MAX_LISTED_FAULTS { format!(", of which {MAX_LISTED_FAULTS} are listed") } else { String::new() };
    let name = escape_controls(&file.to_string_lossy()).into_owned();
    print(&format!("{name}: {}, {}{unlisted}\n", counted(report.rows, "row"), counted(faults, "fault")))?;
    if faults == 0 {
        for column in &report.columns {
            tell(summary(column));
        }
    }
    Ok(faults)
}

/// Says what was read of a column, so that its owner can notice a misreading while the values are still in the clear.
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
