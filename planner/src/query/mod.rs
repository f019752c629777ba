//! The planner's entry points: a query is bound, prepared and then planned. Checks and indexes have plans too.

mod advice;
mod deep;
mod footprint;
mod keys;
mod materialize;
mod prepare;
mod query_plan;
mod scans;
#[cfg(test)]
mod tests;
mod upkeep;
mod views;

pub use footprint::footprint;
pub use prepare::{Bound, Prepared, check_schema};
pub use query_plan::QueryPlan;
pub use scans::{Scans, partitions_where};
pub use upkeep::{plan_checks, plan_formula, plan_index, plan_key_check, plan_order_check};
pub use views::{check_view_grants, view_definition};
