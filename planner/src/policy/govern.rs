//! Tries the ways in which the owners release an answer.

use orq_catalog::SqlError;

use super::checker::{AnswerKind, PolicyChecker};
use super::noise::{self, Terms};
use super::request::Request;
use super::verdict::Verdict;
use super::views::MarkedQuery;
use super::{thresholds, uses};
use crate::logical::{Aggregate, ColumnSet, Plan, Query, RangeAnalysis, Variant};
use crate::rewrite::{Rules, eager_projection};

/// Refuses the query, or gives it back with its thresholds or its noise in place. An exact answer is tried first.
pub(super) fn govern_scans(query: Query, request: &Request<'_>) -> Result<(Query, Verdict), SqlError> {
    let query = pruned(query);
    match exact(query.clone(), request) {
        Err(_) if Terms::apply_to(&query.plan, request.governance) => noisy(query, request),
        outcome => outcome,
    }
}

fn exact(mut query: Query, request: &Request<'_>) -> Result<(Query, Verdict), SqlError> {
    let Request { schema, governance, .. } = *request;
    let mut checker = PolicyChecker::new(schema, governance, &query.plan, AnswerKind::Exact);
    let enforced = thresholds::enforce(query.clone(), schema, &mut checker);
    // The uses are those of the query as the analyst wrote it, without the counts that the thresholds add.
    let verdict = judge_uses(&mut query, &Variant::default(), &enforced.personal, checker, request)?;
    Ok((enforced.query, verdict))
}

fn noisy(mut written: Query, request: &Request<'_>) -> Result<(Query, Verdict), SqlError> {
    let judge = |query: &mut Query, variant: &Variant| {
        let checker = PolicyChecker::new(request.schema, request.governance, &query.plan, AnswerKind::Noisy);
        judge_uses(query, variant, &ColumnSet::new(), checker, request)
    };
    let as_written = judge(&mut written, &Variant::default())?;
    let terms = Terms::new(&written.plan, request)?;
    let variant = Variant { noisy_calls: noise::calls_across_people(written, &terms)?, ..Variant::default() };

    // Two aggregates that are one exact value can be two estimates, so this plan may keep what the first has pruned.
    // It is the one that runs, and is judged anew.
    let mut query = pruned((request.rebind)(&variant)?);
    let verdict = judge(&mut query, &variant)?;
    if !as_written.covers(&verdict) {
        let why = "a part of this query matters only because two equal aggregates would get different noise";
        return Err(terms.refusal(why, "write each aggregate in one way"));
    }
    let terms = Terms::new(&query.plan, request)?;
    let made = noise::add_noise(query, &terms)?;
    Ok((made.query, Verdict { notices: made.notices, noise: Some(made.noise), ..verdict }))
}

/// Holds the query's uses against the policies. `personal` has the aggregates over one protected person's rows.
fn judge_uses(
    query: &mut Query,
    variant: &Variant,
    personal: &ColumnSet,
    mut checker: PolicyChecker<'_>,
    request: &Request<'_>,
) -> Result<Verdict, SqlError> {
    let Request { schema, governance, .. } = *request;
    uses::report(query, RangeAnalysis::of_plan(&query.plan, schema), personal, &mut checker);
    if governance.owners.iter().all(|owner| owner.policy.granted_views().is_empty()) {
        return checker.verdict(&|_, _| None);
    }
    let marked = MarkedQuery {
        query: pruned((request.rebind)(&Variant { marks_views: true, ..variant.clone() })?),
        schema,
        analyst: &governance.analyst,
        answer: checker.answer,
        personal_calls: personal.iter().flat_map(|id| query.names.calls(*id)).map(|call| call.number).collect(),
    };
    checker.verdict(&|owner, table| marked.missing_grants(owner, table))
}

/// What nothing reads is no use. It goes for good, whatever rules are off, so that just what was checked runs.
fn pruned(mut query: Query) -> Query {
    let wanted = query.wanted();
    query.plan = eager_projection::apply(query.plan, &wanted, &Rules::default()).rewrite(&mut without_idle_limit);
    query
}

/// The `LIMIT 1` that people write in an `EXISTS` changes nothing, and singles no row out.
fn without_idle_limit(mut plan: Plan) -> Plan {
    if let Plan::GroupJoin { right, aggregates, .. } = &mut plan
        && aggregates.iter().all(|(_, call)| *call == Aggregate::count())
        && let Plan::Limit { input, selection } = &mut **right
        && selection.offset == 0
        && selection.count != Some(0)
    {
        **right = std::mem::take(input);
    }
    plan
}
