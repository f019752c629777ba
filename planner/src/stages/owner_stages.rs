//! Plans and prices the stages that online owners run: their own work, a match of two, and a publication of keys.

use orq_catalog::SqlError;
use orq_cost::Cost;

use super::fragment::{MatchTask, OwnerTask, PublishTask};
use super::progress::StagePlanner;
use super::site::Site;
use super::stage::{LocalStage, MatchSide, MatchStage, PublishSide, PublishStage, Role, Stage, guess_below};
use super::work::{Alone, Work};
use crate::context::{Disclosure, LivePart, TableSize};
use crate::explain::Explanation;
use crate::limits::MAX_PAIRS;
use crate::logical::ColumnId;
use crate::operators::DerivedTable;
use crate::physical::{Method, OwnerJoin};

/// What it costs two owners to match their keys. The first party passes on what they send each other.
struct MatchingCost {
    method: OwnerJoin,
    /// The bytes and the nanoseconds are those for a row of either side.
    bytes: u64,
    nanoseconds: f64,
    rounds: u64,
}

/// A private set intersection takes two multiplications on the curve for each row.
const BLIND_MATCHING: MatchingCost =
    MatchingCost { method: OwnerJoin::PrivateSetIntersection, bytes: 48, nanoseconds: 55_000.0, rounds: 6 };
const OPEN_MATCHING: MatchingCost =
    MatchingCost { method: OwnerJoin::OpenKeys, bytes: 16, nanoseconds: 300.0, rounds: 4 };

/// An aligned join has a block of rows for each way to take one part of each side.
const MAX_BLOCKS: usize = 1024;

/// A publication sends counts, keys, and the sizes that follow, each to the parties and back.
const PUBLISHING_ROUNDS: u64 = 4;

struct PlannedWork {
    work: Work,
    /// Each part has the rows to which its owner pads it.
    parts: Vec<LivePart>,
    /// How the slowest of the owners does the work.
    explanation: Explanation,
}

fn plan_work(planner: &mut StagePlanner<'_>, task: &OwnerTask) -> Result<PlannedWork, SqlError> {
    let members = planner.members;
    let max_join_rows = planner.context.options.max_join_rows;
    // What holds for any subset of all rows holds for each owner's.
    let mut any_subset = members.sizes.to_vec();
    if let Site::Parts(table) = task.site {
        any_subset[table].padded = true;
    }
    let alone = Alone {
        schema: members.schema,
        sizes: &any_subset,
        labels: planner.context.labels,
        clear: members.clear,
        max_join_rows,
    };
    let (mut table, later_names) = alone
        .with_builder(&planner.progress.names, |builder| builder.describe_rows(task.plan.clone(), &task.columns))?;
    let names = std::mem::replace(&mut planner.progress.names, later_names);
    if task.is_partial && matches!(task.site, Site::Parts(_)) {
        table.forget_keys();
    }
    table.all_valid = true;

    let mut work = Work { plan: task.plan.clone(), names, table, max_join_rows };
    let mut parts = Vec::new();
    let mut slowest: Option<Explanation> = None;
    for LivePart { agent, rows, padded } in task.runners(&members) {
        let mut own_sizes = members.sizes.to_vec();
        if let Site::Parts(table) = task.site {
            own_sizes[table] = TableSize { rows, padded, version: 0 };
        }
        let built =
            work.at(members.schema, &members.online.agents[agent]).build(members.schema, &own_sizes, members.clear)?;
        work.table.all_valid &= built.table.all_valid;
        parts.push(LivePart { agent, rows: built.table.bound, padded: false });
        if slowest.as_ref().is_none_or(|slowest| slowest.seconds() < built.plan.explanation.seconds()) {
            slowest = Some(built.plan.explanation);
        }
    }
    let slowest = slowest.ok_or_else(|| SqlError::new("a local step has no owner"))?;
    planner.progress.agent_seconds += slowest.seconds();
    let owners = Vec::from_iter(parts.iter().map(|part| members.online.agents[part.agent].as_str())).join(", ");
    Ok(PlannedWork { work, parts, explanation: slowest.run_at(&owners, planner.context.model.senders()) })
}

pub(super) fn local_stage(
    planner: &mut StagePlanner<'_>,
    task: &OwnerTask,
    disclosure: Option<Disclosure>,
) -> Result<Stage, SqlError> {
    let PlannedWork { work, parts, mut explanation } = plan_work(planner, task)?;
    let mut table = work.table.clone();
    if let Some(disclosure) = &disclosure {
        table.all_valid = true;
        explanation.disclose(disclosure);
    }
    planner.progress.add_table(table, parts.iter().map(|part| part.rows).sum(), explanation);
    Ok(Stage::Local(LocalStage { work, parts, disclosure }))
}

pub(super) fn match_stage(
    planner: &mut StagePlanner<'_>,
    task: &MatchTask,
    disclosure: Disclosure,
) -> Result<Stage, SqlError> {
    let left = plan_work(planner, &task.sides[0])?;
    let right = plan_work(planner, &task.sides[1])?;
    let left_rows = left.parts[0].rows;
    let right_rows = right.parts[0].rows;
    let tables = [&left.work.table, &right.work.table];
    let keys = task.sides.each_ref().map(|side| &side.columns[..task.keys]);
    let bound = join_bound(tables, keys, Some(left_rows), right_rows);
    if task.is_padded && bound.is_none() {
        return Err(SqlError::new("a join whose size stays hidden needs a key on one side"));
    }
    let limit = bound.unwrap_or(planner.context.options.max_join_rows.unwrap_or(MAX_PAIRS));
    let mut joined = DerivedTable::joined(tables, keys, &mut planner.progress.names);
    joined.all_valid = !task.is_padded;
    let definition = joined.definition.clone();

    let matching = if task.is_blind { BLIND_MATCHING } else { OPEN_MATCHING };
    let all_rows = left_rows + right_rows;
    let mut relayed = Cost::new(planner.context.model.senders());
    relayed.bytes[0] = all_rows as u64 * matching.bytes + 8 * left_rows.min(right_rows) as u64;
    relayed.clocks.fill(matching.rounds);
    planner.progress.agent_seconds += all_rows as f64 * matching.nanoseconds / 1e9;
    let mut explanation = left.explanation.join_at_owners(right.explanation, matching.method, limit);
    explanation.count_cost(&relayed);
    explanation.disclose(&disclosure);
    planner.progress.add_table(joined, limit, explanation);
    Ok(Stage::Match(MatchStage {
        sides: [
            MatchSide { part: left.parts[0], work: left.work },
            MatchSide { part: right.parts[0], work: right.work },
        ],
        definition,
        keys: task.keys,
        is_blind: task.is_blind,
        padded_to: if task.is_padded { bound } else { None },
        limit,
        disclosure,
    }))
}

/// A join has no more rows than one side if its keys are unique on the other. The left side's rows may be unknown.
fn join_bound(
    tables: [&DerivedTable; 2],
    keys: [&[ColumnId]; 2],
    left_rows: Option<usize>,
    right_rows: usize,
) -> Option<usize> {
    let by_left = if tables[1].is_unique(keys[1]) { left_rows } else { None };
    let by_right = tables[0].is_unique(keys[0]).then_some(right_rows);
    by_left.into_iter().chain(by_right).min()
}

pub(super) fn publish_stage(
    planner: &mut StagePlanner<'_>,
    tasks: &[PublishTask],
    is_aligned: bool,
    disclosure: Disclosure,
) -> Result<Stage, SqlError> {
    let mut stage = PublishStage { sides: Vec::new(), joined: None, limit: 0, guessed_rows: 0, disclosure };
    let mut explanations = Vec::new();
    for PublishTask { task, keys, role, on } in tasks {
        let PlannedWork { work, parts, explanation } = plan_work(planner, task)?;
        stage.sides.push(PublishSide { work, parts, keys: *keys, role: *role, on: on.clone() });
        explanations.push(explanation);
    }

    // The first party passes each owner's keys on to the others.
    let mut relayed = Cost::new(planner.context.model.senders());
    let other_agents = stage.agents().len() - 1;
    for side in stage.sides.iter().filter(|side| side.role != Role::Secret) {
        relayed.bytes[0] += (side.key_planes() * side.rows().div_ceil(8) * other_agents) as u64;
    }
    relayed.clocks.fill(PUBLISHING_ROUNDS);
    let all_rows: usize = stage.sides.iter().map(PublishSide::rows).sum();
    planner.progress.agent_seconds += all_rows as f64 * OPEN_MATCHING.nanoseconds / 1e9;
    explanations[0].count_cost(&relayed);
    explanations[0].disclose(&stage.disclosure);

    if is_aligned {
        add_aligned_table(planner, tasks, &mut stage, explanations)?;
    } else {
        add_reduced_tables(planner, &stage, explanations);
    }
    Ok(Stage::Publish(stage))
}

/// Each side makes a table of its rows that have a match.
fn add_reduced_tables(planner: &mut StagePlanner<'_>, stage: &PublishStage, explanations: Vec<Explanation>) {
    for (side, mut explanation) in stage.sides.iter().zip(explanations) {
        let method = if side.role == Role::Whole { OwnerJoin::PublishedKeys } else { OwnerJoin::PredicateTransfer };
        explanation.plan.note_at_root(Method::OwnerJoin(method));
        let mut table = side.work.table.clone();
        table.all_valid = true;
        planner.progress.add_table(table, side.rows(), explanation);
    }
    planner.progress.sizes_per_table = stage.sides.iter().map(|side| side.parts.len()).collect();
}

/// The rows of the join make one table of all sides' columns.
fn add_aligned_table(
    planner: &mut StagePlanner<'_>,
    tasks: &[PublishTask],
    stage: &mut PublishStage,
    explanations: Vec<Explanation>,
) -> Result<(), SqlError> {
    let mut joined = stage.sides[0].work.table.clone();
    // The bound is the one that keys put on the join of the public sides.
    let mut bound = Some(stage.sides[0].rows());
    for (task, side) in tasks.iter().zip(&stage.sides).skip(1) {
        let own_keys = Vec::from_iter(task.on.iter().map(|equality| task.column(equality.column)));
        let earlier_keys = Vec::from_iter(task.on.iter().map(|equality| tasks[equality.side].column(equality.other)));
        let tables = [&joined, &side.work.table];
        let keys = [&earlier_keys[..], &own_keys];
        if side.role != Role::Secret {
            bound = join_bound(tables, keys, bound, side.rows());
        } else if !side.work.table.is_unique(&own_keys) {
            return Err(SqlError::new("a side whose keys stay secret must have at most one row for each"));
        }
        joined = DerivedTable::joined(tables, keys, &mut planner.progress.names);
    }
    joined.all_valid = true;

    let blocks = stage.sides.iter().map(|side| side.parts.len()).fold(1, usize::saturating_mul);
    if blocks > MAX_BLOCKS {
        return Err(SqlError::new("too many owners would align their rows"));
    }
    let (secret, public): (Vec<&PublishSide>, Vec<_>) = stage.sides.iter().partition(|side| side.role == Role::Secret);
    let pairs = public.iter().map(|side| side.rows()).fold(1, usize::saturating_mul);
    let copies: usize = secret.iter().map(|side| side.parts.len()).product();
    let limit = bound.unwrap_or(planner.context.options.max_join_rows.unwrap_or(MAX_PAIRS).min(pairs));
    stage.joined = Some(joined.definition.clone());
    stage.limit = limit;
    // Keys that repeat on both sides may make many rows, which a plan that only aggregates them need not form.
    stage.guessed_rows = bound.unwrap_or(guess_below(limit)) * copies;

    let join = |left: Explanation, right| left.join_at_owners(right, OwnerJoin::AlignedOnPublicKeys, limit);
    let explanation = explanations.into_iter().reduce(join).ok_or_else(|| SqlError::new("a join has no side"))?;
    planner.progress.add_table(joined, limit * copies, explanation);
    Ok(())
}
