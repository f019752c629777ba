//! The dealer's part in a job: it supplies correlated randomness to each protocol that the leader starts.

use orq_engine::federation::id::JobId;
use orq_engine::federation::link::LEADER;
use orq_engine::query::Metrics;
use orq_error::Result;

use super::peers::PeerGroup;
use crate::state::job::{Job, loggable};
use crate::state::limits::JOBS_PER_MEMBER;
use crate::state::process::Process;

/// Serves a job until the leader leaves it.
pub(crate) fn serve(process: &Process, id: JobId) {
    if let Err(error) = run_job(process, id) {
        tracing::warn!(job = %id, status = error.exit_status(), error = loggable(&error), "job failed");
    }
    process.job_ended.notify_one();
}

fn run_job(process: &Process, id: JobId) -> Result {
    // A leader that keeps its members to their limits brings no more than this.
    let limit = JOBS_PER_MEMBER * process.home.federation.members.len();
    let running = process.jobs.begin(id, process.home.name(), &process.home, limit)?;
    deal(process, &running.job).map_err(|error| running.job.fail(error))
}

fn deal(process: &Process, job: &Job) -> Result {
    let scheme = process.home.federation.scheme;
    let peers = PeerGroup::open(process, job)?;
    while peers.receive::<()>(LEADER).is_ok() {
        let counters = scheme.deal(peers.computation()).map_err(|error| peers.fail(error))?;
        peers.send(LEADER, &Metrics::from(counters))?;
        tracing::info!(job = %job.id, bytes_sent = counters.bytes_sent, "dealt");
    }
    // The others may still be at work, and would take a closed link for a fault.
    for party in 1..scheme.parties() {
        _ = peers.receive::<()>(party);
    }
    Ok(())
}
