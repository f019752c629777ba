//! What any member may ask: the state of the federation, and to list or stop its own jobs.

use orq_engine::exec::pieces;

use orq_engine::federation::config::Role;
use orq_engine::federation::id::JobId;
use orq_engine::federation::link::POLL;
use orq_engine::federation::wire::{Holdings, JobInfo, Reply, UploadInfo};
use orq_error::{Error, Result};

use crate::index;
use crate::peers::PeerGroup;
use crate::run::read_upload;
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::store::Upload;

pub(crate) fn status(session: &Session<'_>, verify: bool) -> Result {
    let peers = PeerGroup::open(session.node, session.job)?;
    let snapshot = Snapshot::take(session, &peers, &[])?;
    if verify {
        read_everything(session, &snapshot)?;
        peers.barrier()?;
    }
    let info = |(table, Upload { owner, rows, padded, live, time, .. }): (&str, &Upload)| UploadInfo {
        table: table.into(),
        owner: owner.clone(),
        rows: *rows,
        padded: *padded,
        live: *live,
        time: *time,
    };
    let (permutations, permutation_bytes) = session.party.store.permutations.usage();
    let holdings = Holdings {
        fingerprint: session.federation.fingerprint(),
        uploads: snapshot.tables.manifest.all_uploads().map(info).collect(),
        permutations,
        permutation_bytes,
        memory_limit: session.party.memory_limit,
        jobs: session.node.jobs.all().iter().filter_map(|job| job.info()).count(),
    };
    drop(snapshot);
    index::after_reply(session, &peers, Reply::Holdings(holdings))
}

fn read_everything(session: &Session<'_>, snapshot: &Snapshot) -> Result {
    for (place, table) in session.federation.schema.tables.iter().enumerate() {
        for part in snapshot.tables.manifest.parts(&table.name) {
            for piece in pieces(table, 0..table.columns.len(), part.upload.padded) {
                session.job.check()?;
                read_upload(session, snapshot, (place, part), piece)?;
            }
        }
    }
    Ok(())
}

/// A party's operator has a say over all that runs on its machine.
fn concerns(session: &Session<'_>, member: &str) -> bool {
    session.caller.name == member || session.caller.has(Role::Party)
}

pub(crate) fn jobs(session: &Session<'_>) -> Result {
    let mut jobs: Vec<JobInfo> = session.node.jobs.all().iter().filter_map(|job| job.info()).collect();
    for kept in session.party.store.results.list() {
        jobs.retain(|job| job.id != kept.info.id);
        jobs.push(kept.info.clone());
    }
    jobs.retain(|job| concerns(session, &job.member));
    session.reply(Reply::Jobs(jobs));
    Ok(())
}

/// Replies once the job has ended and what it left has been deleted.
pub(crate) fn cancel(session: &Session<'_>, id: JobId) -> Result {
    let jobs = &session.node.jobs;
    let results = &session.party.store.results;
    let running = jobs.get(id).filter(|job| job.info().is_some() && concerns(session, &job.member));
    if let Some(job) = &running {
        if job.is_shielded() && !session.caller.has(Role::Party) {
            return Err(Error::refused(format!("job {id} is checking keys, which only a party can stop")));
        }
        job.fail(Error::failed(format!("{} cancelled the job", session.caller.name)));
        while jobs.get(id).is_some() {
            session.job.check()?;
            std::thread::sleep(POLL / 5);
        }
    }
    let is_kept = results.list().iter().any(|kept| kept.info.id == id && concerns(session, &kept.info.member));
    if is_kept {
        results.remove(id);
    }
    session.reply(Reply::Cancelled(running.is_some() || is_kept));
    Ok(())
}
