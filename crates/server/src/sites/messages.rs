//! What a driver and its workers say to each other, and the link that carries it.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use orq_circuit::Fingerprint;
use orq_engine::exec::SiteReport;
use orq_engine::federation::id::JobId;
use orq_engine::federation::wire::{decode, encode};
use orq_error::{Error, NetError, Result};
use orq_mpc::SiteKeys;
use orq_net::{Connection, Mesh, StreamId, Watch};
use orq_spill::SealingKey;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::layout::{Endpoint, Layout};
use crate::store::ProgramFiles;

const STREAM: StreamId = StreamId { job: 0, shard: 0, lane: 0 };

/// This passes through the cluster, so it holds nothing secret.
#[derive(Serialize, Deserialize)]
pub(super) struct Invitation {
    /// This comes first, so that a worker of any release can read it.
    pub release: String,
    /// The text of `federation.toml`.
    pub federation: String,
    pub party: usize,
    /// The driver names its connection by this.
    pub call: JobId,
    pub ports: Option<RangeInclusive<u16>>,
    /// These take the place of the hosts that the worker knows of.
    pub hosts: Option<Hosts>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Hosts {
    pub listening: String,
    /// The other parties' sites reach the worker at this host.
    pub public: String,
}

/// A worker's answer to its invitation.
#[derive(Serialize, Deserialize)]
pub(super) struct Acceptance {
    /// The driver reaches the worker here.
    pub address: String,
    pub endpoint: Endpoint,
}

/// All that a site needs beside the program. A worker is sent it over TLS.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Briefing {
    pub layout: Layout,
    /// This is its number among its party's sites.
    pub site: usize,
    pub keys: SiteKeys,
    /// The workers of one party seal their messages to each other under this.
    pub crew_key: SealingKey,
    /// The party has taken so many rounds before this run.
    pub rounds: u64,
    pub files: ProgramFiles,
    /// `None` is the system's folder for temporary files.
    pub temp_dir: Option<PathBuf>,
}

/// What a worker tells its driver.
#[derive(Serialize, Deserialize)]
pub(super) enum News {
    /// It has its links and can answer the other workers. It begins when the driver replies.
    Ready,
    Progress {
        done: f64,
        total: f64,
    },
    /// It cannot read this stored permutation. That is told at once, before the failure closes the link.
    Unreadable(Fingerprint),
    Ended(SiteEnding),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SiteEnding {
    pub report: Result<SiteReport>,
    /// The site has written these permutations whole.
    pub written: Vec<Fingerprint>,
}

/// One end of the connection between a driver and a worker.
pub(super) struct Line {
    mesh: Mesh,
    /// The name of the other end.
    pub peer: String,
}

impl Line {
    pub fn new(connection: Connection, peer: String, timeout: Duration, runtime: &Handle) -> Line {
        let watch = Watch { timeout, one_stream: false, keep: None };
        // Each end takes itself for member 0, and the other for member 1.
        Line { mesh: Mesh::watched(0, vec![(1, connection)], runtime, watch), peer }
    }

    pub fn send(&self, message: &impl Serialize) -> Result {
        self.send_bytes(encode(message))
    }

    pub fn send_bytes(&self, message: Vec<u8>) -> Result {
        self.mesh.stream(STREAM).send(1, message).map_err(|error| self.blame(error))
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        let bytes = self.mesh.stream(STREAM).receive_at_most(1, usize::MAX).map_err(|error| self.blame(error))?;
        decode(&bytes).ok_or_else(|| Error::failed(format!("a message of {} is malformed", self.peer)))
    }

    /// Fails the calls at both ends.
    pub fn abort(&self, error: &Error) {
        self.mesh.abort(STREAM.job, &error.to_anonymous_reason());
    }

    /// Fails if either end has aborted, or the other is gone.
    pub fn check(&self) -> Result {
        self.mesh.check(STREAM.job).map_err(|error| self.blame(error))
    }

    fn blame(&self, error: NetError) -> Error {
        Error::from(error).naming_members(|_| &self.peer)
    }
}

impl SiteEnding {
    pub(crate) fn failed(error: Error) -> SiteEnding {
        SiteEnding { report: Err(error), written: Vec::new() }
    }
}
