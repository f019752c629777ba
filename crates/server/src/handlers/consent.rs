//! The requests that read and change the consent registry: owners' signed statements, and analysts' proposals.

use std::collections::BTreeSet;

use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::config::Role;
use orq_engine::federation::consent::{
    ConsentAction, ConsentRegistry, Proposal, ProposalId, SignedStatement, Template,
};
use orq_engine::federation::facts::UncheckedKey;
use orq_engine::federation::wire::{RegistryView, Reply};
use orq_error::{Error, Result, excerpt};

use crate::coordination::agreement::take_snapshot;
use crate::coordination::audit;
use crate::coordination::joint::JointRequest;
use crate::coordination::snapshot::Snapshot;
use crate::coordination::transaction::Transaction;
use crate::state::context::RequestContext;
use crate::state::revalidation;

/// Every proposal is in the manifest, which every request hashes.
const PROPOSALS_PER_ANALYST: usize = 100;

/// An attempt to change the registry. It is logged even if it is refused.
struct Amendment {
    event: AuditEvent,
    /// The owners of these tables may read of it in the log.
    tables: Vec<usize>,
    outcome: Result,
}

/// Replies with the registry. An analyst is shown only the proposals by it or for it.
pub(super) fn show_registry(context: &RequestContext<'_>) -> Result {
    let RequestContext { federation, caller, .. } = *context;
    let schema = &federation.schema;
    let joint = JointRequest::open(context)?;
    let snapshot = take_snapshot(&joint, &[])?;
    let manifest = snapshot.manifest();
    let mut registry = manifest.registry.clone();
    if !caller.has(Role::Owner) && !caller.has(Role::Party) {
        registry.proposals.retain(|_, proposal| proposal.analyst == caller.name || proposal.is_for(&caller.name));
    }
    let mut facts = snapshot.facts(federation);
    for (table, definition) in schema.tables.iter().enumerate() {
        // Any member may ask for this view, and the sizes of partitions are not for all.
        if manifest.uploads(&definition.name).iter().any(|upload| upload.partition.is_some()) {
            facts.tables[table].forget_parts();
            facts.tables[table].earlier_codes.clear();
        }
        for key in manifest.unverified_keys(definition) {
            // A review knows who asks, and supposes that no owner lets a collision show.
            let key = UncheckedKey { table, key, may_reveal_collision: false, analyst_may_upload: false };
            facts.unverified_keys.push(key);
        }
    }
    context.reply_in_chunks(&RegistryView {
        registry,
        holders: manifest.holders(schema),
        live_parts: manifest.live_parts(schema, 0..schema.tables.len()),
        members: federation.member_names(),
        facts,
        time: snapshot.time,
    });
    Ok(())
}

/// Carries out an owner's policy or ruling, if the caller has signed it.
pub(super) fn submit_statement(context: &RequestContext<'_>, signed: SignedStatement) -> Result {
    amend(context, |registry, snapshot| {
        let verified = signed.check(context.caller, context.federation);
        let event = AuditEvent::Consent(signed);
        let statement = match verified {
            Ok(statement) => statement,
            Err(refusal) => return Amendment { event, tables: Vec::new(), outcome: Err(refusal) },
        };
        let tables = match statement.action {
            ConsentAction::Ruling { proposal, .. } => tables_of_proposal(context, registry, proposal),
            ConsentAction::Policy { .. } => Vec::new(),
        };
        let outcome = registry.apply(statement, context.federation, snapshot.time);
        Amendment { event, tables, outcome }
    })
}

pub(super) fn add_proposal(context: &RequestContext<'_>, template: Template, made_for: BTreeSet<String>) -> Result {
    let is_analyst = |name: &str| context.federation.member_named(name).is_some_and(|member| member.has(Role::Analyst));
    if let Some(stranger) = made_for.iter().find(|name| !is_analyst(name)) {
        return Err(Error::invalid(format!("the federation has no analyst {}", excerpt(stranger))));
    }
    let tables = template.tables(&context.federation.schema, &context.planning_budget())?;
    let footprint = template.footprint(&context.federation.schema);
    let analyst = context.caller.name.clone();
    amend(context, |registry, snapshot| {
        let id = new_proposal_id(snapshot);
        let Template { sql, parameters } = template;
        let event =
            AuditEvent::Proposal { id, sql: sql.clone(), parameters: parameters.clone(), made_for: made_for.clone() };
        let earlier = registry.proposals.values().filter(|proposal| proposal.analyst == analyst);
        if earlier.count() >= PROPOSALS_PER_ANALYST {
            let limit = format!("{analyst} has {PROPOSALS_PER_ANALYST} proposals, which is the limit");
            let refusal = Error::refused(format!("{limit}: `orq-sql proposal delete` removes one"));
            return Amendment { event, tables, outcome: Err(refusal) };
        }
        let time = snapshot.time;
        let schema = context.federation.schema_digest();
        let decisions = Default::default();
        let proposal =
            Proposal { id, analyst, made_for, time, sql, parameters, schema, footprint, is_lapsed: false, decisions };
        registry.proposals.insert(id, proposal);
        Amendment { event, tables, outcome: Ok(()) }
    })
}

pub(super) fn delete_proposal(context: &RequestContext<'_>, id: ProposalId) -> Result {
    amend(context, |registry, _| {
        let event = AuditEvent::Deletion { id };
        let tables = tables_of_proposal(context, registry, id);
        if let Err(refusal) = registry.proposal_of(&context.caller.name, id) {
            return Amendment { event, tables, outcome: Err(refusal) };
        }
        registry.proposals.remove(&id);
        Amendment { event, tables, outcome: Ok(()) }
    })
}

/// Has `edit` change a copy of the registry, logs the attempt, and commits the copy unless the attempt is refused.
fn amend(context: &RequestContext<'_>, edit: impl FnOnce(&mut ConsentRegistry, &Snapshot) -> Amendment) -> Result {
    let joint = JointRequest::open(context)?;
    let transaction = Transaction::begin(&joint)?;
    let snapshot = &transaction.snapshot;
    let id = new_proposal_id(snapshot);
    let mut registry = snapshot.manifest().registry.clone();
    let Amendment { event, tables, outcome } = edit(&mut registry, snapshot);
    let room = match &event {
        AuditEvent::Consent(signed) if outcome.is_ok() => {
            context.party.store.reserve.lend_for_statement(signed.text.len())
        }
        _ => None,
    };
    audit::begin(&joint, snapshot, &tables, event, outcome.as_ref().err())?;
    outcome?;
    let next = snapshot.next_tables(|manifest| manifest.registry = registry);
    transaction.commit(&next)?;
    revalidation::stop_disallowed_jobs(context);
    audit::end(context, None)?;
    drop(room);
    context.reply(Reply::Amended(id));
    Ok(())
}

fn new_proposal_id(snapshot: &Snapshot) -> ProposalId {
    ProposalId::of("proposal", &snapshot.id)
}

/// Returns the tables that a proposal reads, or none if it is missing or no longer valid.
fn tables_of_proposal(context: &RequestContext<'_>, registry: &ConsentRegistry, id: ProposalId) -> Vec<usize> {
    let Ok(proposal) = registry.proposal(id) else { return Vec::new() };
    proposal.template().tables(&context.federation.schema, &context.planning_budget()).unwrap_or_default()
}
