//! Deletes an owner's rows from a table, or some partitions of them, with the results that were made from them.

use std::collections::BTreeSet;

use orq_catalog::Partition;
use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::wire::{Reply, RowChange};
use orq_error::{Error, Result};

use super::index;
use crate::coordination::audit;
use crate::coordination::joint::JointRequest;
use crate::coordination::partitions::check_all_partitioned;
use crate::coordination::transaction::Transaction;
use crate::state::context::RequestContext;
use crate::state::revalidation;
use crate::store::Manifest;

pub(super) fn serve(context: &RequestContext<'_>, table: &str, partitions: Option<&BTreeSet<Partition>>) -> Result {
    let owner = &context.caller.name;
    let place = context.federation.table(table)?;
    let table = &context.table(place).name;
    context.job.list_as(format!("withdrawal from {table}"));
    let joint = JointRequest::open(context)?;
    let transaction = Transaction::begin(&joint)?;
    let snapshot = &transaction.snapshot;
    if snapshot.manifest().uploads_of(table, owner).next().is_none() {
        return Err(Error::invalid(format!("{owner} has no rows in {table}")));
    }
    let before = snapshot.manifest().rows_of(table, owner);
    let next = match partitions {
        None => snapshot.next_tables(|manifest| manifest.remove_uploads_of(table, owner)),
        Some(partitions) => {
            check_all_partitioned(snapshot.manifest(), context.table(place), owner)?;
            if partitions.is_empty() {
                context.reply(Reply::Changed(RowChange { rows: before, before }));
                return Ok(());
            }
            snapshot.next_tables(|manifest| manifest.withdraw_partitions(table, owner, partitions))
        }
    };
    let rows = next.manifest.rows_of(table, owner);
    // Others may fill the space that is freed, so a request that deletes nothing gets none.
    let parts = |manifest: &Manifest| manifest.uploads_of(table, owner).count();
    let room = (parts(&next.manifest) < parts(snapshot.manifest())).then(|| context.party.store.reserve.lend());
    audit::begin(&joint, snapshot, &[place], AuditEvent::Withdrawal { table: table.clone() }, None)?;
    transaction.commit(&next)?;
    revalidation::stop_disallowed_jobs(context);
    revalidation::delete_results_of_withdrawn_rows(context, &next.manifest);
    audit::end(context, None)?;
    // The shares are deleted once nothing holds them, which should be before the owner is told.
    drop(next);
    drop(room);
    tracing::info!(job = %context.job.id, table, owner, rows = before - rows, "withdrawn");
    index::reply_and_build(&joint, Reply::Changed(RowChange { rows, before }))
}
