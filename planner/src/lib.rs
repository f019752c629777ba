//! Turns SQL into a costed oblivious plan. It knows sizes, and nothing of shares or sockets.
//!
//! Follow `SELECT sum(total) FROM orders JOIN people ON buyer = id WHERE age > 30`, whose steps `query` drives:
//!
//! 1. [`Script::parse`] gives the statement, and [`Bound::new`] resolves its names and types into a `logical` plan.
//! 2. In [`Bound::prepare`], `policy` refuses that plan or adds the owners' thresholds to it. Then `rewrite` improves it
//!    without sizes: the filter moves to `people`, and unread columns go.
//! 3. [`Prepared::plan`] has the [`PlanningInputs`], such as row counts. `stages` cuts the query into the stages of a
//!    [`QueryPlan`]. An ordinary query has one. Checks of keys and the work of owners that are online add others.
//! 4. `plan` builds each stage. `physical` chooses the join order and each operator's algorithm by price. `operators`
//!    emits them into one graph of gates, with SQL's types and NULLs supplied by `value`, and records the physical plan.
//! 5. `schedule` gives each number its ring, batches the gates into a [`Program`] and simulates that on the protocol's
//!    cost model. `explain` renders the physical plan with those costs.
//!
//! Planning is deterministic, since each member plans for itself and they compare [`QueryPlan::digest`].

mod budget;
mod context;
mod explain;
pub mod limits;
mod logical;
mod operators;
mod options;
mod physical;
mod plan;
mod policy;
mod query;
mod rewrite;
mod schedule;
mod sql;
mod stages;
mod udf;
mod units;
mod value;

pub use budget::Budget;
pub use context::{
    Context, Costs, Disclosure, EarlierCodes, LivePart, Margin, Noise, OnlineOwners, PartLabel, PartyMemory,
    PlanMemory, PlanningInputs, Settled, StoredPart, TableParts, TableRead, TableSize, UnverifiedKey,
};
pub use explain::{Explanation, Measured};
pub use logical::{Aggregate, Constant, Expr, Func, Function, Functions, Reducer};
pub use operators::{CHECKED_PART, Delivery, Fault, FinalKey, Finish, Formulas, Layout, ResultColumn, SOURCES};
pub use options::{Options, SortChoice};
pub use orq_meter::{CountingAllocator, Usage};
pub use plan::Plan;
pub use policy::Verdict;
pub use query::{
    Bound, Prepared, QueryPlan, Scans, check_schema, check_view_grants, footprint, partitions_where, plan_checks,
    plan_formula, plan_index, plan_key_check, plan_order_check, view_definition,
};
pub use rewrite::Rule;
pub use schedule::{Batch, BatchKind, BlockPlan, BlockStep, BlockWork, Ending, Instruction, Pipeline, Program};
pub use sql::argument::{Argument, Arguments};
pub use sql::literal::{Parameter, count_parameters, literal, quoted, with_literals, with_parameters};
pub use sql::script::{Location, Query, Script, Statement};
pub use sql::setting::Setting;
pub use stages::{
    AgentSort, Equality, Grouping, LocalStage, MatchSide, MatchStage, MpcStage, PublishSide, PublishStage, Purpose,
    Role, Stage, Work, planes_of,
};
pub use udf::circuit;
pub use units::bytes as spelled_bytes;
