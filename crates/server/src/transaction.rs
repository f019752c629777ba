//! Changes to the manifest, which take place at all parties or none.

use std::sync::Arc;

use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::wire::Reply;
use orq_error::{Error, Result};

use crate::gate::Pass;
use crate::peers::PeerGroup;
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::store::{Manifest, Tables};
use crate::{audit, index};

/// The right to change the manifest. Other changes wait for it, and queries do not.
pub(crate) struct Transaction<'a> {
    session: &'a Session<'a>,
    peers: &'a PeerGroup<'a>,
    /// The tables as they are, and will stay until this change commits.
    pub snapshot: Snapshot,
    _lock: Pass<'a>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(session: &'a Session<'a>, peers: &'a PeerGroup<'a>) -> Result<Transaction<'a>> {
        let lock = peers.lock(&session.party.changes)?;
        Ok(Transaction { session, peers, snapshot: Snapshot::take(session, peers, &[])?, _lock: lock })
    }

    /// The tables as they would be after `edit`.
    pub(crate) fn edited(&self, edit: impl FnOnce(&mut Manifest)) -> Tables {
        edited(&self.snapshot, edit)
    }

    /// After an error the change may yet take place. The next snapshot settles that, alike at all parties.
    pub(crate) fn commit(self, next: &Tables) -> Result {
        let _manifest = self.peers.lock(&self.session.party.manifest)?;
        commit_everywhere(self.session, self.peers, next)
    }
}

/// The tables that follow those of `snapshot` by one change.
pub(crate) fn edited(snapshot: &Snapshot, edit: impl FnOnce(&mut Manifest)) -> Tables {
    let mut tables = snapshot.tables.clone();
    let manifest = Arc::make_mut(&mut tables.manifest);
    edit(manifest);
    manifest.changes += 1;
    manifest.last_change = snapshot.id;
    tables
}

/// The two-phase commit. The caller holds the manifest's lock.
pub(crate) fn commit_everywhere(session: &Session<'_>, peers: &PeerGroup<'_>, next: &Tables) -> Result {
    session.party.store.prepare(next)?;
    peers.agree("the change", &next.manifest.digest())?;
    session.party.store.commit()
}

/// The owner's rows in a table, with dummies.
pub(crate) fn rows_of(manifest: &Manifest, table: &str, owner: &str) -> usize {
    manifest.uploads(table).iter().filter(|upload| upload.owner == owner).map(|upload| upload.rows).sum()
}

pub(crate) fn withdraw(session: &Session<'_>, table: &str) -> Result {
    let federation = session.federation;
    let owner = &session.caller.name;
    let place = federation.table(table)?;
    let table = &federation.schema.tables[place].name;
    session.job.list_as(format!("withdrawal from {table}"));
    let peers = PeerGroup::open(session.node, session.job)?;
    let transaction = Transaction::begin(session, &peers)?;
    let before = rows_of(&transaction.snapshot.tables.manifest, table, owner);
    let mut removed = 0;
    let next = transaction.edited(|it| removed = it.remove(|name, upload| name == table && upload.owner == *owner));
    if removed == 0 {
        return Err(Error::invalid(format!("{owner} has no rows in {table}")));
    }
    audit::begin(
        (session, &peers, &transaction.snapshot),
        &[place],
        AuditEvent::Withdrawal { table: table.clone() },
        None,
    )?;
    transaction.commit(&next)?;
    session.node.consent_changed();
    crate::standing::delete_results_of_withdrawn_rows(session, &next.manifest);
    audit::end(session, None)?;
    // The shares are deleted once nothing holds them, which should be before the owner is told.
    drop(next);
    tracing::info!(job = %session.job.id, table, owner, rows = before, "withdrawn");
    index::after_reply(session, &peers, Reply::Changed { rows: 0, before })
}
