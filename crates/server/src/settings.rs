//! What a party's operator chooses alone. Plans are cut to the least of the parties' memory limits.

use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use orq_engine::exec::default_memory_limit;
use orq_engine::federation::units::DAY;

use crate::cluster::WorkerSettings;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Where to listen, if not at the address by which the others reach this member.
    pub listen: Option<String>,
    /// The bytes that all running plans may need together, here and at each worker.
    pub memory_limit: u64,
    /// The folder for what does not fit that limit. `None` is the home.
    pub temp_dir: Option<PathBuf>,
    /// The bytes that stored permutations may take.
    pub permutation_disk: u64,
    /// How long the result of a detached query waits to be fetched.
    pub keep_results: Duration,
    /// Whether to agree to delete the uploads whose table or owner `federation.toml` no longer has, rather than
    /// refuse to start.
    pub discard_unlisted: bool,
    /// Whether to restore the store from the other parties first.
    pub rebuild: bool,
    /// Where to offer health and metrics over HTTP, if anywhere.
    pub metrics: Option<String>,
    /// Another party says where its workers are. They are dialled only at its own host, or in these networks.
    pub peer_workers: Vec<IpNet>,
    /// A party that has workers is served by [`Server::serve_on`](crate::Server::serve_on).
    pub workers: Option<WorkerSettings>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            listen: None,
            memory_limit: default_memory_limit(),
            temp_dir: None,
            permutation_disk: 10_000_000_000,
            keep_results: 7 * DAY,
            discard_unlisted: false,
            rebuild: false,
            metrics: None,
            peer_workers: Vec::new(),
            workers: None,
        }
    }
}
