//! Restores this party's store from the other parties, its *helpers*, before it serves.
//!
//! 1. Each helper sends its manifests and its audit log, which any party may see. From those this party chooses the
//!    state to take, or refuses to go back (`choice` and `logs`).
//! 2. The helpers log the rebuild.
//! 3. For each upload, they summarise the components that they hold in common with this party, and send those that it
//!    lacks (`shares`).
//! 4. This party puts the log and the manifest in place, and the helpers end their entries.
//!
//! Stored permutations are a cache and are built again. The shares of detached results have no second holder.

mod choice;
mod helpers;
mod logs;
pub(crate) mod messages;
mod shares;

use std::collections::BTreeSet;

use orq_engine::exec::check_disk;
use orq_engine::federation::audit::PartyLog;
use orq_engine::federation::home::Home;
use orq_engine::federation::id::{Id, JobId};
use orq_engine::federation::units;
use orq_error::{Error, Result};
use tokio::runtime::Runtime;

use self::choice::{agreed_manifest, check_no_setback};
use self::helpers::Helper;
use self::logs::{LogVerdict, judge_logs, party_log};
use self::messages::{Decision, Step};
use crate::settings::Settings;
use crate::store::{Manifest, Restoration, RestoredState};

pub(crate) fn run(home: &Home, settings: &Settings, runtime: &Runtime) -> Result {
    let federation = &home.federation;
    let mut store = Restoration::open(&home.path.join("store"), federation, home.me)?;
    let nonce = Id::random();
    let job = JobId::of("job", &(home.name(), nonce));
    let helpers = helpers::connect(home, settings, runtime, nonce).map_err(|error| advise_unreplicated(home, error))?;

    let manifest = agreed_manifest(&helpers)?;
    let logs = fetch_logs(home, &store, &helpers)?;
    check_no_setback(&store, manifest, logs.own_has_more)?;
    let decision = Decision {
        time: units::now(),
        from_change: store.manifest.as_ref().map(|own| own.changes),
        to_change: manifest.changes,
        log_of: logs.best,
    };
    helpers::tell_all(&helpers, &Step::Begin(decision))?;
    tracing::info!(%job, from_change = decision.from_change, to_change = decision.to_change, "rebuilding the store");

    let lost = restore_uploads(home, &mut store, &helpers, manifest)?;
    let (first_record, open) = decision.audit_entry(federation, job, home.name());
    store.finish(RestoredState {
        job,
        manifest,
        log_of: (logs.best != home.me).then_some(logs.best),
        records: [first_record, open.last_record(None)],
        results: helpers.iter().flat_map(|helper| helper.report.results.iter().copied()).collect(),
    })?;
    // The store is whole by now, whatever has become of the helpers.
    if let Err(error) = helpers::tell_all(&helpers, &Step::End) {
        tracing::warn!(%job, %error, "the rebuild's end is not in every party's audit log");
    }
    tracing::info!(%job, "rebuilt the store");
    report_lost(home, lost)
}

/// Copies the helpers' logs, and compares them with this party's own.
fn fetch_logs(home: &Home, store: &Restoration, helpers: &[Helper]) -> Result<LogVerdict> {
    let bytes = helpers.iter().map(|helper| helper.report.log_bytes).fold(0, u64::saturating_add);
    check_disk(store.root(), bytes, "comparing the audit logs")?;
    let mut logs: Vec<PartyLog<'_>> = Vec::new();
    for helper in helpers {
        let mut left = helper.report.log_bytes;
        let lines = store.copy_log(helper.party, || {
            let lines = helper.receive_lines()?;
            left = left.checked_sub(lines.len() as u64).ok_or_else(|| helper.malformed("audit log"))?;
            Ok(lines)
        })?;
        logs.push(party_log(&helper.name, lines));
    }
    logs.insert(home.me, party_log(home.name(), store.own_log()?));
    judge_logs(&mut logs, home.me)
}

/// Returns the parts that could not be restored, each as "TABLE of OWNER".
fn restore_uploads(
    home: &Home,
    store: &mut Restoration,
    helpers: &[Helper],
    manifest: &Manifest,
) -> Result<BTreeSet<String>> {
    let mut lost = BTreeSet::new();
    for (table, upload) in manifest.all_uploads() {
        for part in upload.parts() {
            if !shares::restore_folder(home, store, helpers, part.folder)? && upload.rows > 0 {
                lost.insert(format!("{table} of {}", upload.owner));
            }
        }
    }
    Ok(lost)
}

/// Under replicated sharing the party serves without the lost parts, since their owners could not replace them
/// otherwise. A query that reads one fails, and names its owner.
fn report_lost(home: &Home, lost: BTreeSet<String>) -> Result {
    if lost.is_empty() {
        return Ok(());
    }
    let scheme = home.federation.scheme;
    let lost = Vec::from_iter(lost).join(", ");
    if scheme.is_replicated() {
        tracing::warn!(lost, "the other parties' copies are damaged, so these owners must upload again with --replace");
        return Ok(());
    }
    let error = Error::refused(format!(
        "under {} no other party holds these shares, so these rows must be uploaded again: {lost}",
        scheme.name()
    ));
    Err(error.with_help(
        "the policies, approvals, budgets and the audit log are restored. Start this party without --rebuild, and have \
         each of those owners run `orq-sql withdraw` and then `orq-sql upload`",
    ))
}

fn advise_unreplicated(home: &Home, error: Error) -> Error {
    let scheme = home.federation.scheme;
    if scheme.is_replicated() {
        return error;
    }
    error.with_help(format!(
        "under {} all rows whose shares are lost must be uploaded again. With the other parties running, --rebuild \
         lists them, and restores the policies and budgets",
        scheme.name()
    ))
}
