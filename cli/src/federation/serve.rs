//! `party` and `dealer`: runs a member that serves until it is stopped.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use orq_engine::federation::Role;
use orq_server::{Server, Settings};
use tracing::Level;

use super::home::HomeArgs;
use super::log;
use crate::failure::{Failure, Result};
use crate::options::{folder, size};

#[derive(Args)]
pub struct ServerArgs {
    #[command(flatten)]
    home: HomeArgs,
    /// Listen here, and not at the address by which the others reach this member
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The least that is logged, as lines of JSON on standard error: warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: Level,
}

#[derive(Args)]
pub struct PartyArgs {
    #[command(flatten)]
    server: ServerArgs,
    /// What all running plans may need together, such as 16GB [default: half of the machine's memory]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<u64>,
    /// The folder for what does not fit the memory limit [default: the home]
    #[arg(long, value_name = "DIR")]
    temp_dir: Option<PathBuf>,
    /// The disk space for stored permutations
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "10GB")]
    permutation_disk: u64,
    /// How long the result of a detached query is kept
    #[arg(long, value_name = "DAYS", default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    keep_results: u16,
    /// Agree to delete the rows whose table or owner federation.toml has dropped or changed. All parties must
    #[arg(long)]
    discard_unlisted: bool,
}

pub fn party(args: PartyArgs) -> Result {
    let mut settings = Settings::default();
    settings.memory_limit = args.memory_limit.unwrap_or(settings.memory_limit);
    settings.temp_dir = args.temp_dir.as_deref().map(folder).transpose()?.map(PathBuf::from);
    settings.permutation_disk = args.permutation_disk;
    settings.keep_results = Duration::from_secs(86_400) * args.keep_results.into();
    settings.discard_unlisted = args.discard_unlisted;
    serve(args.server, settings)
}

pub fn dealer(args: ServerArgs) -> Result {
    let home = args.home.open()?;
    if !home.member().has(Role::Dealer) {
        return Err(Failure::invalid(format!("{} is not the dealer of its federation", home.member().name)));
    }
    serve(args, Settings::default())
}

fn serve(args: ServerArgs, mut settings: Settings) -> Result {
    log::start(args.log);
    settings.listen = args.listen;
    settings.when_idle = crate::allocator::release_memory;
    Ok(Server::start(args.home.open()?, &settings)?.serve()?)
}
