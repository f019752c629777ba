//! Cuts a query into stages. It leaves work to owners that are online, and takes the leaks that they allow, where that
//! is cheaper. Without such owners there is nothing to choose.
//!
//! 1. `site` finds who can compute each relation alone, and `lineage` which stored columns each value depends on.
//! 2. `cut`, with `joins`, `aggregates`, `rank_keys` and `public`, turns the logical plan into steps that each make a
//!    derived table. Where it has a choice, it names it. A leak is offered only if every owner of every column behind it
//!    allows it.
//! 3. `course` plans those steps as [`Stage`]s, with the same lowering and prices as any plan. `joint` hands sorts to
//!    the agents that may know their keys.
//! 4. `search` reverses one choice at a time, and keeps what is cheaper. It guesses the sizes that are not yet
//!    known, so no choice depends on a value. A run plans each stage again once the real sizes are open.

mod aggregates;
mod course;
mod cut;
mod joins;
mod joint;
mod lineage;
mod members;
mod public;
mod publish;
mod pushdown;
mod query_plan;
mod rank_keys;
mod search;
mod site;
mod stage;

pub use members::{Disclosure, LivePart};
pub use pushdown::Grouping;
pub use query_plan::QueryPlan;
pub use stage::{AgentSort, Equality, Local, Match, MpcStage, Publish, Purpose, Role, Side, Stage, Work, planes_of};
