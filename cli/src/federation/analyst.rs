//! `query`, `fetch`, and `explain` against a federation.

use std::path::Path;

use clap::Args;
use orq_engine::federation::JobId;
use orq_engine::{Client, Explanation, Options, Session};

use super::home::HomeArgs;
use crate::failure::Result;
use crate::options::{PlanArgs, SqlArgs};
use crate::output::{OutputArgs, Printer, note, print};
use crate::progress::SessionProgress;

#[derive(Args)]
pub struct QueryArgs {
    #[command(flatten)]
    sql: SqlArgs,
    #[command(flatten)]
    home: HomeArgs,
    /// Print the job's id and do not wait; `orq-sql fetch` gets the result
    #[arg(long, conflicts_with_all = ["format", "output", "raw", "stats"])]
    detach: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    plan: PlanArgs,
}

pub fn query(args: QueryArgs) -> Result {
    let sql = args.sql.read()?;
    let mut client = Client::open(&args.home.home, args.plan.options())?;
    let progress = SessionProgress::watching(&mut client);
    if args.detach {
        return client.inner().detach(&sql, |job| print_detached(job, &args.home));
    }
    args.output.check_not_among(args.sql.file)?;
    args.output.expect_results_of(&sql)?;
    let mut printer = Printer::new(&args.output)?;
    printer.prepare(&mut client);
    progress.stream(&mut client, &sql, |answer| printer.answer(&answer))
}

/// Prints the id of a job that runs on without its analyst, and says how to get the result.
pub fn print_detached(job: JobId, home: &HomeArgs) -> Result {
    note(format!("get the result with: orq-sql fetch --home {} {job}", home.home.display()));
    print(&format!("{job}\n"))
}

#[derive(Args)]
pub struct FetchArgs {
    /// What `query --detach` printed
    job: JobId,
    #[command(flatten)]
    home: HomeArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn fetch(args: FetchArgs) -> Result {
    let mut client = Client::open(&args.home.home, Options::default())?;
    let mut printer = Printer::new(&args.output)?;
    printer.prepare(&mut client);
    let progress = SessionProgress::watching(&mut client);
    printer.answer(&progress.after(client.inner().fetch(args.job))?)
}

pub fn explain(home: &Path, plan: &PlanArgs, sql: &str) -> Result<Vec<Explanation>> {
    let mut client = Client::open(home, plan.options())?;
    Ok(SessionProgress::watching(&mut client).after(client.explain(sql))?)
}
