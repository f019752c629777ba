//! `owner`: runs the agent of an owner that stays online, and keeps its rows on its own machine.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use orq_engine::federation::AgentSettings;
use orq_server::log;
use tracing::Level;

use super::home::HomeArgs;
use super::upload;
use crate::failure::{Failure, Result};
use crate::options::{ReadArgs, read_sql, row_count};

#[derive(Args)]
pub struct AgentArgs {
    /// This owner's part of each table: a data file, a .sqlite file, or a .source file that names a database. With
    /// none, it serves only as a member whom owners trust
    #[arg(value_name = "TABLE=FILE", value_parser = source)]
    sources: Vec<(String, PathBuf)>,
    #[command(flatten)]
    home: HomeArgs,
    /// Install this policy, and refuse any query that the parties judge by another
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Delete the rows that this owner has uploaded to these tables
    #[arg(long, conflicts_with = "append")]
    replace: bool,
    /// Keep the rows that this owner has uploaded to these tables
    #[arg(long)]
    append: bool,
    /// Fill this table up to so many rows with dummies in every query, so that nobody learns the true count
    #[arg(long, value_name = "TABLE=ROWS", value_parser = padding)]
    pad: Vec<(String, usize)>,
    /// Show the true row counts of the tables that --pad does not name. Outside a trial they are padded otherwise
    #[arg(long)]
    no_pad: bool,
    /// Hold each step until it has taken a whole number of these, so that its time tells less of the rows. 0 turns
    /// that off [default: 0.1, and 2 more for each million rows, up to 10]
    #[arg(long, value_name = "SECONDS", value_parser = period)]
    pace: Option<Duration>,
    /// The least that is logged, as lines of JSON on standard error: warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: Level,
    #[command(flatten)]
    read: ReadArgs,
}

fn source(text: &str) -> std::result::Result<(String, PathBuf), &'static str> {
    text.split_once('=').map(|(table, file)| (table.into(), file.into())).ok_or("expected TABLE=FILE")
}

fn padding(text: &str) -> std::result::Result<(String, usize), String> {
    let (table, rows) = text.split_once('=').ok_or("expected TABLE=ROWS")?;
    Ok((table.into(), row_count(rows)?))
}

fn period(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds from 0 to 3600")
}

pub fn main(args: AgentArgs) -> Result {
    let client = args.home.client()?;
    let mut settings = AgentSettings::default();
    for (table, file) in args.sources {
        if settings.sources.insert(client.home().federation().table(&table)?, file).is_some() {
            return Err(Failure::invalid(format!("{table} is named twice, but an owner serves one part of a table")));
        }
    }
    for (table, rows) in args.pad {
        let position = client.home().federation().table(&table)?;
        if !settings.sources.contains_key(&position) || settings.pad.insert(position, rows).is_some() {
            return Err(Failure::invalid(format!("--pad {table} must name a table that this agent serves, once")));
        }
    }
    settings.no_pad = args.no_pad;
    settings.pace = args.pace;
    settings.read = args.read.options();
    settings.policy = args.policy.as_deref().map(read_sql).transpose()?;
    settings.uploads = upload::chosen_mode(args.replace, args.append);
    log::start(args.log);
    Ok(client.serve(&settings)?)
}
