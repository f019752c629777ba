//! What the members do in each stage of a query.

use std::collections::BTreeSet;
use std::ops::Range;

use orq_catalog::{Schema, SqlError, Table};
use orq_circuit::{Fingerprint, Input};
use orq_cost::{Cost, CostModel, Network};

use super::members::{Disclosure, LivePart};
use crate::budget::Budget;
use crate::context::{Context, TableSize};
use crate::inputs::UnverifiedKey;
use crate::logical::{self, Names};
use crate::operators::{Derived, Lowering, Prices};
use crate::options::{Options, SortChoice};
use crate::plan::Plan;
use crate::prepare::TableRead;
use crate::rewrite::Rules;
use crate::schedule::Ending;

/// The tables that stages make follow those of the schema, in the order of the stages.
#[derive(Debug)]
pub enum Stage {
    Local(Local),
    Match(Match),
    Publish(Publish),
    Mpc(MpcStage),
}

/// Owners each compute a part of a table.
#[derive(Debug)]
pub struct Local {
    pub work: Work,
    /// Each with the rows to which it is padded.
    pub parts: Vec<LivePart>,
    /// If there is one, each owner announces its valid rows and does not pad.
    pub disclosure: Option<Disclosure>,
}

/// Two owners join their rows, and each holds its own columns of the result.
#[derive(Debug)]
pub struct Match {
    pub sides: [(LivePart, Work); 2],
    /// The first side's columns, then the second's. The first column says which rows are valid.
    pub definition: Table,
    /// How many of each side's columns, after that first one, are keys.
    pub keys: usize,
    /// Whether keys are compared by private set intersection, and not shown.
    pub is_blind: bool,
    /// The rows to which the result is padded. Without, its size is announced.
    pub padded_to: Option<usize>,
    /// The most rows that it may have.
    pub limit: usize,
    pub disclosure: Disclosure,
}

/// Owners publish keys, and each keeps those of its rows that a join on them needs.
#[derive(Debug)]
pub struct Publish {
    /// Each is joined with some before it. The secret ones come last.
    pub sides: Vec<Side>,
    /// With it, the rows of the join make this one table of all sides' columns, in [`blocks`](Publish::blocks). Without,
    /// each side makes a table of its rows that have a match.
    pub joined: Option<Table>,
    /// The most rows that the join of the public sides may have, if it is formed.
    pub limit: usize,
    pub(super) guess: usize,
    pub disclosure: Disclosure,
}

#[derive(Debug)]
pub struct Side {
    pub work: Work,
    pub parts: Vec<LivePart>,
    /// How many of its columns, after the first, are keys.
    pub keys: usize,
    pub role: Role,
    pub on: Vec<Equality>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Public,
    /// It publishes its keys, and keeps its rows with no match too.
    Whole,
    /// It publishes nothing, and gives its one row or a dummy for each row of the public sides' join.
    Secret,
}

/// A key `column` of one side equals the `other` of an earlier `side`.
#[derive(Clone, Copy, Debug)]
pub struct Equality {
    pub column: usize,
    pub side: usize,
    pub other: usize,
}

/// The parties run a plan, once agents have done the sorts that they may.
#[derive(Debug)]
pub struct MpcStage {
    pub sorts: Vec<AgentSort>,
    pub plan: Plan,
    pub purpose: Purpose,
}

#[derive(Debug)]
pub enum Purpose {
    /// The verdict on this key.
    Key(UnverifiedKey),
    /// The first plane is opened, and the rows where it is set become a table.
    Keep(Table, Disclosure),
    Result,
}

/// A sort whose key an agent learns, or knows already. It shares the order, which the plan finds under `name`.
#[derive(Debug)]
pub struct AgentSort {
    /// Its outputs are the key's planes, lowest first.
    pub key: Plan,
    pub agent: usize,
    pub name: Fingerprint,
    pub disclosure: Option<Disclosure>,
    /// If the agent does not know the key, it gets the rows shuffled. Each then bears the number of its block, as the
    /// key's lowest planes. These are the blocks' lengths.
    pub shuffled_blocks: Option<Vec<usize>>,
}

impl AgentSort {
    /// The planes that number these blocks.
    pub fn block_bits(blocks: &[usize]) -> usize {
        blocks.len().next_power_of_two().ilog2() as usize
    }

    /// The planes that the agent is shown.
    pub fn shown_planes(&self) -> usize {
        self.key.delivery.planes.len() + self.shuffled_blocks.as_deref().map_or(0, AgentSort::block_bits)
    }
}

impl Stage {
    /// Adds what the members must agree on to a digest.
    pub(super) fn digest_into(&self, hasher: &mut blake3::Hasher) {
        let mut add = |fact: &dyn std::fmt::Debug| _ = hasher.update(format!("{fact:?};").as_bytes());
        match self {
            Stage::Local(step) => add(&(&step.work.plan, &step.parts, &step.disclosure)),
            Stage::Match(step) => {
                for (part, work) in &step.sides {
                    add(&(part, &work.plan));
                }
                add(&(step.keys, step.is_blind, step.padded_to, step.limit, &step.disclosure));
            }
            Stage::Publish(step) => {
                for side in &step.sides {
                    add(&(&side.work.plan, &side.parts, side.keys, side.role, &side.on));
                }
                add(&(step.joined.is_some(), step.limit, &step.disclosure));
            }
            Stage::Mpc(joint) => {
                for sort in &joint.sorts {
                    add(&(sort.key.digest(), sort.agent, &sort.disclosure, &sort.shuffled_blocks));
                }
                if let Purpose::Keep(_, disclosure) = &joint.purpose {
                    add(disclosure);
                }
                add(&joint.plan.digest());
            }
        }
    }
}

impl MpcStage {
    /// The vectors that its plans read.
    pub fn inputs(&self) -> BTreeSet<Input> {
        self.sorts.iter().map(|sort| &sort.key).chain([&self.plan]).flat_map(|plan| plan.program.inputs()).collect()
    }
}

/// An owner's computation on its own rows.
#[derive(Clone, Debug)]
pub struct Work {
    pub(super) plan: logical::Plan,
    pub(super) names: Names,
    pub(super) derived: Derived,
    pub(super) max_join_rows: Option<usize>,
}

/// In the planes of a derived table: where a column's NULLs are, and its codes. The first plane is the first column.
pub fn planes_of(table: &Table, column: usize) -> (usize, Range<usize>) {
    if column == 0 {
        return (usize::MAX, 0..1);
    }
    let null = 1 + table.columns[1..column].iter().map(|column| 1 + column.encoding.width()).sum::<usize>();
    (null, null + 1..null + 1 + table.columns[column].encoding.width())
}

/// Calls `plan` with the context of an owner who has no peer.
fn alone<T>(
    clear: &dyn CostModel,
    tables: &[TableSize],
    max_join_rows: Option<usize>,
    plan: impl FnOnce(&Context<'_>) -> T,
) -> T {
    let network: Network = "0ms,1000Gbit".parse().unwrap_or_default();
    let options = Options { network, sort: SortChoice::Auto, max_join_rows, disabled: Vec::new() };
    plan(&Context {
        model: clear,
        start: &Cost::new(1),
        options: &options,
        budget: &Budget::default(),
        tables,
        stored: &|_| false,
    })
}

/// The table that holds these columns of the plan's rows at an owner, and the names after it.
pub(super) fn derive_alone(
    (schema, tables): (&Schema, &[TableSize]),
    clear: &dyn CostModel,
    max_join_rows: Option<usize>,
    names: Names,
    (plan, columns): (logical::Plan, &[logical::ColumnId]),
) -> Result<(Derived, Names), SqlError> {
    alone(clear, tables, max_join_rows, |context| {
        let graph = orq_circuit::Graph::new(0, 1);
        let rules = Rules::default();
        let mut lowering = Lowering::new(&graph, schema, context, &rules, Prices::new(context, 0.0), names);
        Ok((lowering.derive(plan, columns)?, lowering.take_names()))
    })
}

impl Work {
    pub fn definition(&self) -> &Table {
        &self.derived.definition
    }

    pub fn reads(&self) -> Vec<TableRead> {
        crate::prepare::reads_of(&self.plan)
    }

    /// The plan on tables with these rows. It delivers every row in its place, in the planes of [`planes_of`].
    pub fn plan(&self, schema: &Schema, rows: &[usize], clear: &dyn CostModel) -> Result<Plan, SqlError> {
        let tables: Vec<TableSize> = rows.iter().map(|&rows| TableSize { rows, ..TableSize::default() }).collect();
        Budget::default().within(|| Ok(self.bounded_plan(schema, &tables, clear)?.0))
    }

    /// Also gives a bound on the valid rows, and whether all rows are valid.
    pub(super) fn bounded_plan(
        &self,
        schema: &Schema,
        tables: &[TableSize],
        clear: &dyn CostModel,
    ) -> Result<(Plan, (usize, bool)), SqlError> {
        let bound = std::cell::Cell::new((0, false));
        let plan = alone(clear, tables, self.max_join_rows, |context| {
            crate::plan::build(schema, context, &Rules::default(), self.names.clone(), Ending::Deliver, |lowering| {
                let (delivery, own) = lowering.own_rows(self.plan.clone(), &self.derived)?;
                bound.set((own.bound, own.all_valid));
                Ok(delivery)
            })
        })?;
        Ok((plan, bound.get()))
    }
}
