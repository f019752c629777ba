//! Cuts a query into stages. It leaves work to owners that are online, and takes the leaks that they allow, where that
//! is cheaper. Without such owners there is nothing to choose.
//!
//! 1. `site` finds who can compute each relation alone, and `lineage` which stored columns each value depends on.
//! 2. `fragment` turns the logical plan into fragments that each make a derived table. Where it has a choice, it names
//!    that decision. `members` offers it a leak only if every owner of every column behind that allows it.
//! 3. `planner` plans those fragments as [`Stage`]s, with the same builder and prices as any plan. `agent_sorts` hands
//!    sorts to the agents that may know their keys.
//! 4. `search` reverses one decision at a time, and keeps what is cheaper. It guesses the sizes that are not yet known,
//!    so no choice depends on a value. A run plans each stage again once the real sizes are open.

mod agent_sorts;
mod fragment;
mod lineage;
mod members;
mod owner_stages;
mod planner;
mod progress;
mod pushdown;
mod search;
mod site;
mod stage;
mod work;

pub(crate) use members::Members;
pub(crate) use progress::{Progress, StagePlanner};
pub use pushdown::Grouping;
pub(crate) use search::{StageSearch, StagedPlan};
pub use stage::{
    AgentSort, Equality, LocalStage, MatchSide, MatchStage, MpcStage, PublishSide, PublishStage, Purpose, Role, Stage,
};
pub use work::{Work, planes_of};
