//! Turns SQL into a costed oblivious plan. It knows sizes, and nothing of shares or sockets.
//!
//! Follow `SELECT sum(total) FROM orders JOIN people ON buyer = id WHERE age > 30`:
//!
//! 1. [`Script::parse`] gives the statement, and `bind` resolves its names and types into a `logical` plan.
//!    Where owners have rules, `policy` refuses that plan or adds their thresholds to it.
//! 2. `rules` rewrite that without sizes: the filter moves to `people`, and unread columns go. [`prepare`] stops here,
//!    and tells which columns are needed.
//! 3. [`Prepared::plan`] now has row counts. `lower` picks the join order and each operator's algorithm by price, and
//!    writes them into one graph of gates, with SQL's types and NULLs supplied by `value`.
//! 4. `schedule` gives each number its ring, batches the gates into a [`Program`] and rehearses that on the protocol's
//!    cost model. `explain` tells the outcome.
//!
//! When owners are online, [`Prepared::place`] takes the place of step 3: `placement` cuts the query into stages first.
//!
//! Planning is deterministic, since each party plans for itself and they compare [`Plan::digest`].

mod argument;
mod bind;
mod budget;
mod context;
mod explain;
pub mod limits;
mod literal;
mod logical;
mod lower;
mod placement;
mod plan;
mod policy;
mod rules;
mod schedule;
mod script;
mod upkeep;
mod user;
mod value;

pub use argument::{Argument, Arguments};
pub use budget::Budget;
pub use context::{Context, Options, SortChoice, TableSize};
pub use explain::units::bytes as spelled_bytes;
pub use explain::{Explanation, Measured};
pub use literal::{count_parameters, literal, quoted, with_literals};
pub use logical::{Aggregate, Constant, Expr, Func, Reducer};
pub use lower::{Delivery, Fault, FinalKey, Finish, Formulas, Layout, ResultColumn};
pub use orq_meter::{CountingAllocator, Usage};
pub use placement::{
    AgentSort, Disclosure, Equality, Grouping, Joint, LivePart, Local, Match, Members, Placement, Publish, Purpose,
    Role, Side, Stage, Work, planes_of,
};
pub use plan::{Plan, Prepared, TableRead, check_schema, prepare, prepare_under};
pub use policy::Verdict;
pub use rules::Rule;
pub use schedule::{Batch, BatchKind, Ending, Instruction, Program};
pub use script::{Query, Script, Setting, Statement};
pub use upkeep::{plan_checks, plan_index, plan_key_check};
pub use user::{Function, Functions, circuit};
