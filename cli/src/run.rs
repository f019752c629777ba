//! `run`, `explain` and `rules`: all parties inside this process.

use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueEnum};
use orq_engine::federation::files::folder;
use orq_engine::{Explanation, Rule};

use crate::failure::{Failure, Result};
use crate::options::{EngineArgs, PolicyArgs, ReadArgs, SchemaArgs, SqlArgs};
use crate::output::{OutputArgs, Printer, print};
use crate::progress::SessionProgress;

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    sql: SqlArgs,
    /// A folder with TABLE.csv, or TABLE/OWNER.csv for each owner; also .tsv, .tbl, .parquet, .xlsx, .sqlite
    /// and .source
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    #[command(flatten)]
    schema: SchemaArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: RunArgs) -> Result {
    let sql = args.sql.read()?;
    let mut engine = args.schema.engine(args.policy.added_to(args.engine.options()?)?, &args.read)?;
    let mut inputs = Vec::new();
    for table in &engine.schema().tables {
        // A table without files is reported only if a query reads it.
        let parts = orq_ingest::find_parts(&args.data, &table.name).unwrap_or_default();
        inputs.extend(parts.into_iter().map(|part| part.path));
    }
    let other_inputs = [Some(args.schema.schema), args.sql.file, args.policy.policy];
    inputs.extend(other_inputs.into_iter().flatten());
    args.output.check_not_among(inputs)?;
    args.output.expect_results_of(&sql)?;
    let mut printer = Printer::new(&args.output)?;
    printer.prepare(&mut engine);
    engine.use_folder(folder(&args.data)?);
    SessionProgress::watching(&mut engine).stream(&mut engine, &sql, |answer| printer.answer(&answer))
}

#[derive(Clone, Copy, ValueEnum)]
enum PlanFormat {
    Text,
    Json,
    Html,
}

#[derive(Args)]
#[command(group = ArgGroup::new("sizes").required(true).multiple(true))]
pub struct ExplainArgs {
    #[command(flatten)]
    sql: SqlArgs,
    /// Count the rows of the files in this folder; no value is read
    #[arg(long, value_name = "DIR", group = "sizes")]
    data: Option<PathBuf>,
    /// Row counts, such as people=5000,visits=2M. They take the place of those in --data
    #[arg(long, value_name = "TABLE=N,...", value_delimiter = ',', value_parser = table_rows, group = "sizes")]
    rows: Vec<(String, usize)>,
    /// An analyst's home: plan for that federation's tables and the permutations that its parties hold
    #[arg(long, value_name = "DIR", group = "sizes")]
    #[arg(conflicts_with_all = ["data", "rows", "schema", "text_bytes", "policy", "memory_limit", "temp_dir", "block_rows", "ProtocolArgs", "ReadArgs"])]
    home: Option<PathBuf>,
    #[command(flatten)]
    schema: Option<SchemaArgs>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// How the plan is printed
    #[arg(long, value_enum, default_value = "text")]
    format: PlanFormat,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn explain(args: ExplainArgs) -> Result {
    let sql = args.sql.read()?;
    let explanations = match (&args.home, &args.schema) {
        (Some(home), _) => crate::federation::explain(home, &args.engine.plan, &sql)?,
        (None, Some(schema)) => explain_locally(&args, schema, &sql)?,
        (None, None) => return Err(Failure::invalid("pass --schema or --home")),
    };
    for explanation in explanations {
        let text = match args.format {
            PlanFormat::Text => explanation.text(),
            PlanFormat::Json => explanation.json(),
            PlanFormat::Html => explanation.html(),
        };
        print(&format!("{}\n", text.trim_end()))?;
    }
    Ok(())
}

fn explain_locally(args: &ExplainArgs, schema: &SchemaArgs, sql: &str) -> Result<Vec<Explanation>> {
    let mut engine = schema.engine(args.policy.added_to(args.engine.options()?)?, &args.read)?;
    if let Some(data) = &args.data {
        engine.use_folder(folder(data)?);
    }
    for (table, rows) in &args.rows {
        engine.assume_rows(table, *rows)?;
    }
    Ok(SessionProgress::watching(&mut engine).after(engine.explain(sql))?)
}

pub fn rules() -> Result {
    let width = Rule::ALL.iter().map(|rule| rule.name().len()).max().unwrap_or(0);
    print(&String::from_iter(Rule::ALL.iter().map(|rule| format!("{:width$}  {}\n", rule.name(), rule.summary()))))
}

fn table_rows(text: &str) -> std::result::Result<(String, usize), String> {
    let (table, count) = text.rsplit_once('=').ok_or("expected TABLE=N, with no comma inside a number")?;
    Ok((table.trim().to_owned(), crate::options::row_count(count)?))
}
