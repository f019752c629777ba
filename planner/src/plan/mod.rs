//! The plan of one stage, and the one builder that makes every such plan.

mod builder;
mod stage_plan;

pub(crate) use builder::{Built, Lower, PlanBuilder, Variant};
pub use stage_plan::Plan;
