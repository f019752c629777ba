//! Turns SQL into a costed oblivious plan. It knows sizes, and nothing of shares or sockets.
//!
//! Follow `SELECT sum(total) FROM orders JOIN people ON buyer = id WHERE age > 30`:
//!
//! 1. [`Script::parse`] gives the statement, and [`Bound::new`] resolves its names and types into a `logical` plan.
//! 2. In [`Bound::prepare`], `policy` refuses that plan or adds the owners' thresholds to it. Then `rewrite` rewrite it
//!    without sizes: the filter moves to `people`, and unread columns go.
//! 3. [`Prepared::plan`] has the [`PlanningInputs`], such as row counts. `stages` cuts the query into the stages of a
//!    [`QueryPlan`]. An ordinary query has one. Checks of keys and the work of owners that are online add others.
//! 4. For each stage, `operators` picks the join order and each operator's algorithm by price, and writes them into one
//!    graph of gates, with SQL's types and NULLs supplied by `value`.
//! 5. `schedule` gives each number its ring, batches the gates into a [`Program`] and rehearses that on the protocol's
//!    cost model. `explain` tells the outcome.
//!
//! Planning is deterministic, since each member plans for itself and they compare [`QueryPlan::digest`].

mod budget;
mod context;
mod explain;
mod inputs;
mod keys;
pub mod limits;
mod logical;
mod operators;
mod options;
mod plan;
mod policy;
mod prepare;
mod rewrite;
mod schedule;
mod sql;
mod stages;
mod udf;
mod upkeep;
mod value;

pub use budget::Budget;
pub use context::{Context, TableSize};
pub use explain::units::bytes as spelled_bytes;
pub use explain::{Explanation, Measured};
pub use inputs::{Costs, OnlineOwners, PlanningInputs, UnverifiedKey};
pub use logical::{Aggregate, Constant, Expr, Func, Reducer};
pub use operators::{Delivery, Fault, FinalKey, Finish, Formulas, Layout, ResultColumn};
pub use options::{Options, SortChoice};
pub use orq_meter::{CountingAllocator, Usage};
pub use plan::Plan;
pub use policy::Verdict;
pub use prepare::{Bound, Prepared, TableRead, check_schema};
pub use rewrite::Rule;
pub use schedule::{Batch, BatchKind, Ending, Instruction, Program};
pub use sql::argument::{Argument, Arguments};
pub use sql::literal::{count_parameters, literal, quoted, with_literals};
pub use sql::script::{Location, Query, Script, Setting, Statement};
pub use stages::{
    AgentSort, Disclosure, Equality, Grouping, LivePart, Local, Match, MpcStage, Publish, Purpose, QueryPlan, Role,
    Side, Stage, Work, planes_of,
};
pub use udf::{Function, Functions, circuit};
pub use upkeep::{plan_checks, plan_formula, plan_index, plan_key_check};
