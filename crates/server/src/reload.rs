//! Takes a changed `federation.toml` while the process serves.
//!
//! A running job keeps the file that it began with, and later calls get the new one. Whoever has lost a role or its key
//! loses its jobs and connections too.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use orq_engine::federation::config::Federation;
use orq_engine::federation::home::Home;
use orq_engine::federation::link::POLL;
use orq_error::{Error, Result, lock};

use crate::state::job::Job;
use crate::state::process::{Process, lost_access};
use crate::store::refuse_unlisted;

/// How long stopped jobs get to tell their callers why, before those are cut off.
const GRACE: Duration = Duration::from_secs(1);

/// Reads the file again, logs the outcome, and returns the new fingerprint. After an error the earlier file stays.
pub(crate) fn reload(process: &Process) -> Result<String> {
    let earlier = process.latest();
    match take_file(&earlier) {
        Ok(()) => {
            let home = process.latest().home;
            shut_out(&earlier, &home.federation);
            let fingerprint = home.federation.fingerprint();
            tracing::info!(fingerprint, "reloaded");
            for warning in home.expiry_warnings() {
                tracing::warn!("{warning}");
            }
            Ok(fingerprint)
        }
        Err(error) => {
            let fingerprint = earlier.home.federation.fingerprint();
            tracing::warn!(%error, fingerprint, "federation.toml is not reloaded, and the earlier one stays");
            Err(error)
        }
    }
}

fn take_file(process: &Process) -> Result {
    let home = Home::open(&process.home.path)?;
    check_needs_no_restart(&process.home, &home)?;
    let Some(party) = &process.party else { return process.set_latest(&home) };
    // No change is committed between the check and the switch. A later one is checked against the new file.
    let _manifest_lock = party.manifest_lock.acquire(1, 1, || Ok(()))?;
    for manifest in party.store.manifests() {
        refuse_unlisted(&manifest, &home.federation)?;
    }
    // The operator agreed to delete what the file of that day had no place for.
    if home.federation.fingerprint() != process.home.federation.fingerprint() {
        party.store.discards_unlisted.store(false, SeqCst);
    }
    process.set_latest(&home)?;
    // These counts go by the tables' places, which may have changed.
    lock(&party.unreported_upload_bytes).clear();
    Ok(())
}

/// Refuses a change to the protocol or the parties' places, which the store depends on, or to the open port.
fn check_needs_no_restart(old: &Home, new: &Home) -> Result {
    let what = if old.federation.scheme != new.federation.scheme {
        "the protocol"
    } else if !old.federation.server_names().eq(new.federation.server_names()) {
        "the names or the order of the parties and the dealer"
    } else if old.name() != new.name() || old.member().address != new.member().address {
        "its own name or address"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("{} cannot change {what} while it runs: that takes a restart", old.name())))
}

/// Ends what `federation` no longer allows.
fn shut_out(earlier: &Process, federation: &Federation) {
    let mut stopped = Vec::new();
    for job in earlier.jobs.all() {
        if let Err(refusal) = check_may_go_on(&job, federation) {
            job.fail(refusal);
            stopped.push(job.id);
        }
    }
    let deadline = Instant::now() + GRACE;
    while stopped.iter().any(|&id| earlier.jobs.get(id).is_some()) && Instant::now() < deadline {
        thread::sleep(POLL / 5);
    }
    earlier.connections.cut_unlisted(federation);

    // An agent that dials again learns what differs, and no query waits for it in vain.
    let has_other_terms = !earlier.home.federation.has_same_terms(federation);
    let changed = Error::failed("federation.toml has changed");
    for (name, channel) in lock(&earlier.agents).iter() {
        let member = earlier.home.federation.member_named(name);
        if has_other_terms || !member.is_some_and(|member| federation.still_lists(member)) {
            channel.hang_up(&changed);
        }
    }
    // The party that only dials out may find its relay at another address, or with another key.
    let relay = &earlier.home.federation.members[earlier.home.federation.relay()];
    if (!federation.still_lists(relay) || relay.address != federation.members[federation.relay()].address)
        && let Some(standby) = &*lock(&earlier.standby)
    {
        standby.hang_up(&changed);
    }
}

fn check_may_go_on(job: &Job, federation: &Federation) -> Result {
    let began_with = &job.home.federation;
    if began_with.is_trial && !federation.is_trial {
        return Err(Error::refused("the trial in which this job began has ended"));
    }
    let agents = job.agents();
    let others = agents.iter().map(String::as_str).chain(began_with.server_names());
    for name in [job.member.as_str()].into_iter().chain(others) {
        if !began_with.member_named(name).is_some_and(|member| federation.still_lists(member)) {
            return Err(lost_access(name));
        }
    }
    Ok(())
}
