//! The grammar of a federation's commands, and which function serves each.

use clap::Subcommand;
use orq_server::{PartyArgs, ServerArgs};

use super::home::HomeArgs;
use super::{agent, analyst, audit, budget, membership, policy, proposal, serve, setup, status, upload};
use crate::failure::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Make all the homes of a trial federation on this machine
    Init(setup::InitArgs),
    /// Make a member's home, with its own key and a certificate to hand to the others
    Keygen(setup::KeygenArgs),
    /// Write, change or show a federation.toml
    #[command(subcommand)]
    Federation(setup::FileCommand),
    /// Become the member that a token invites, with a key of its own
    Join(membership::JoinArgs),
    /// Show how the parties' federation.toml differs from this member's, and take it
    Sync(membership::SyncArgs),
    /// Serve as a party until stopped
    Party(PartyArgs),
    /// Serve as the dealer until stopped
    Dealer(ServerArgs),
    /// Have this running party or dealer read federation.toml again, as SIGHUP does, and tell the outcome
    Reload(HomeArgs),
    /// Share a file as this owner's part of a table
    Upload(upload::UploadArgs),
    /// Delete this owner's part of a table at all parties
    Withdraw(upload::WithdrawArgs),
    /// Write or set this owner's rules, or show everyone's
    #[command(subcommand)]
    Policy(policy::Command),
    /// Show what noisy queries have spent of each owner's privacy budget
    Budget(budget::BudgetArgs),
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
}

pub fn main(command: Command) -> Result {
    match command {
        Command::Init(args) => setup::init(args),
        Command::Keygen(args) => setup::keygen(args),
        Command::Federation(command) => setup::file(command),
        Command::Join(args) => membership::join(args),
        Command::Sync(args) => membership::sync(args),
        Command::Party(args) => serve::party(args),
        Command::Dealer(args) => serve::dealer(args),
        Command::Reload(args) => serve::reload(args),
        Command::Upload(args) => upload::upload(args),
        Command::Withdraw(args) => upload::withdraw(args),
        Command::Policy(command) => policy::main(command),
        Command::Budget(args) => budget::main(args),
        Command::Proposal(command) => proposal::main(command),
        Command::Audit(args) => audit::main(args),
        Command::Owner(args) => agent::main(args),
        Command::Query(args) => analyst::query(args),
        Command::Fetch(args) => analyst::fetch(args),
        Command::Jobs(args) => status::jobs(args),
        Command::Cancel(args) => status::cancel(args),
        Command::Status(args) => status::status(args),
    }
}
