//! `party` and `dealer`.

use std::time::Duration;

use clap::Args;
use orq_party::{Role, Server, Settings};
use tracing::Level;

use super::HomeArgs;
use crate::failure::{Failure, Result};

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

pub fn start_log(level: Level) {
    let log = tracing_subscriber::fmt().json().flatten_event(true).with_target(false).log_internal_errors(false);
    log.with_max_level(level).with_writer(std::io::stderr).init();
}

fn serve(args: ServerArgs, mut settings: Settings) -> Result {
    start_log(args.log);
    (settings.listen, settings.when_idle) = (args.listen, crate::allocator::release_memory);
    Ok(Server::start(args.home.open()?, &settings)?.serve()?)
}

fn size(text: &str) -> std::result::Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let (prefix, base) = unit.strip_suffix("ib").map_or((unit.trim_end_matches('b'), 1000f64), |it| (it, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    let bytes = bytes.filter(|bytes| (0.0..1e18).contains(bytes));
    bytes.map(|bytes| bytes as u64).ok_or_else(|| "expected a size such as 500MB, 16GB or 1.5GiB".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_with_their_units() {
        for (text, bytes) in [("0", 0), ("12b", 12), ("500 MB", 500_000_000), ("16g", 16_000_000_000), ("1.5KiB", 1536)]
        {
            assert_eq!(super::size(text), Ok(bytes));
        }
        assert!(["", "GB", "-1GB", "5 bytes", "1,5GB", "nan"].iter().all(|text| super::size(text).is_err()));
    }
}
