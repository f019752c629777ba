//! The commands of a federation whose members are separate processes.

mod agent;
mod analyst;
mod audit;
mod bar;
mod owner;
mod policy;
mod proposal;
mod serve;
mod setup;
mod shell;
mod status;

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use orq_catalog::Value;
use orq_engine::SqlType;
use orq_engine::federation::{Client, Home};
use orq_error::escape_controls;

pub use self::analyst::explain;
use crate::failure::Result;
use crate::options::PlanArgs;

#[derive(Subcommand)]
pub enum Command {
    /// Make all the homes of a trial federation on this machine
    Init(setup::InitArgs),
    /// Make a member's home, with its own key and a certificate to hand to the others
    Keygen(setup::KeygenArgs),
    /// Write, change or show a federation.toml
    #[command(subcommand)]
    Federation(setup::FileCommand),
    /// Serve as a party until stopped
    Party(serve::PartyArgs),
    /// Serve as the dealer until stopped
    Dealer(serve::ServerArgs),
    /// Share a file as this owner's part of a table
    Upload(owner::UploadArgs),
    /// Delete this owner's part of a table at all parties
    Withdraw(owner::WithdrawArgs),
    /// Set this owner's rules, or show everyone's
    #[command(subcommand)]
    Policy(policy::Command),
    /// Propose, review, approve and run queries that need the owners' leave
    #[command(subcommand)]
    Proposal(proposal::Command),
    /// Show who asked what of this owner's tables, and verify the parties' logs
    Audit(audit::AuditArgs),
    /// Keep this owner's rows here, and work on them for each query, until stopped
    Owner(agent::AgentArgs),
    /// Run SQL in a federation
    Query(analyst::QueryArgs),
    /// Get the result of a detached query, waiting for it if need be
    Fetch(analyst::FetchArgs),
    /// List running jobs and results that can be fetched
    Jobs(status::JobsArgs),
    /// Stop a job at all parties, or delete its result
    Cancel(status::CancelArgs),
    /// Tell whether all parties are up and agree, and what they hold
    Status(status::StatusArgs),
    /// Open a SQL prompt, on a federation or on files
    Shell(shell::ShellArgs),
}

pub fn main(command: Command) -> Result {
    match command {
        Command::Init(args) => setup::init(args),
        Command::Keygen(args) => setup::keygen(args),
        Command::Federation(command) => setup::file(command),
        Command::Party(args) => serve::party(args),
        Command::Dealer(args) => serve::dealer(args),
        Command::Upload(args) => owner::upload(args),
        Command::Withdraw(args) => owner::withdraw(args),
        Command::Policy(command) => policy::main(command),
        Command::Proposal(command) => proposal::main(command),
        Command::Audit(args) => audit::main(args),
        Command::Owner(args) => agent::main(args),
        Command::Query(args) => analyst::query(args),
        Command::Fetch(args) => analyst::fetch(args),
        Command::Jobs(args) => status::jobs(args),
        Command::Cancel(args) => status::cancel(args),
        Command::Status(args) => status::status(args),
        Command::Shell(args) => shell::main(args),
    }
}

#[derive(Args)]
pub struct HomeArgs {
    /// The member's folder, with its key and federation.toml
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
}

impl HomeArgs {
    pub fn open(&self) -> Result<Home> {
        Ok(Home::open(&self.home)?)
    }

    pub fn client(&self) -> Result<Client> {
        Ok(Client::new(self.open()?)?)
    }
}

/// A client with the options that an analyst has chosen.
fn analyst_client(home: &Path, plan: &PlanArgs) -> Result<orq_engine::Client> {
    Ok(orq_engine::Client::open(home, plan.options())?)
}

/// Columns of text, for a person.
fn listing<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let columns = headings.map(|name| (name.to_owned(), SqlType::Text { max_bytes: u32::MAX }));
    let row = |cells: [String; N]| cells.iter().map(|cell| Value::from(&*escape_controls(cell))).collect();
    orq_export::table(&columns, &rows.into_iter().map(row).collect::<Vec<_>>())
}

/// Another member's text, which is not trusted with a terminal.
fn as_lines(text: &str, indent: &str) -> String {
    text.lines().map(|line| format!("{indent}{}\n", escape_controls(&line.replace('\t', "    ")))).collect()
}
