//! The command line of a party or the dealer, which the binary and the Python package share.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ipnet::IpNet;
use orq_engine::federation::files::folder;
use orq_engine::federation::units::size;
use orq_error::Result;
use tracing::Level;

use crate::settings::Settings;

#[derive(Args)]
pub struct ServerArgs {
    /// The member's folder, with its key and federation.toml
    #[arg(long, value_name = "DIR")]
    pub home: PathBuf,
    /// Listen here, and not at the address by which the others reach this member
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The least that is logged, as lines of JSON on standard error: warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log: Level,
}

#[derive(Args)]
pub struct PartyArgs {
    #[command(flatten)]
    pub server: ServerArgs,
    /// What all running plans may need together, such as 16GB [default: half of the machine's memory]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<u64>,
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
    /// First restore a lost, damaged or old store from the other parties, which must be running
    #[arg(long)]
    rebuild: bool,
    /// Answer GET /health and GET /metrics here, in plain HTTP and to anyone who can reach it
    #[arg(long, value_name = "HOST:PORT")]
    metrics: Option<String>,
    /// Also dial other parties' workers in these networks, such as 203.0.113.0/24 [default: only at their party's host]
    #[arg(long, value_name = "NETWORKS", value_delimiter = ',')]
    peer_workers: Vec<IpNet>,
}

impl ServerArgs {
    pub fn settings(&self) -> Settings {
        Settings { listen: self.listen.clone(), ..Settings::default() }
    }
}

impl PartyArgs {
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.server.settings();
        settings.memory_limit = self.memory_limit.unwrap_or(settings.memory_limit);
        settings.temp_dir = self.temp_dir.as_deref().map(folder).transpose()?.map(PathBuf::from);
        settings.permutation_disk = self.permutation_disk;
        settings.keep_results = Duration::from_secs(86_400) * self.keep_results.into();
        settings.discard_unlisted = self.discard_unlisted;
        settings.rebuild = self.rebuild;
        settings.metrics.clone_from(&self.metrics);
        settings.peer_workers.clone_from(&self.peer_workers);
        Ok(settings)
    }
}
