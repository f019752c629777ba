//! The public facts that a plan follows from, besides the schema, the SQL and the policies.

mod disclosure;
mod earlier;
mod inputs;
mod keys;
mod labels;
mod noise;
mod parts;
mod plan_context;
mod reads;

pub use disclosure::Disclosure;
pub use earlier::EarlierCodes;
pub use inputs::{Costs, LivePart, OnlineOwners, PlanningInputs};
pub(crate) use keys::KeyChecks;
pub use keys::UnverifiedKey;
pub use labels::PartLabel;
pub(crate) use labels::{holds_of, value_of};
pub use noise::{Margin, Noise};
pub use parts::{Settled, StoredPart, TableParts};
pub(crate) use plan_context::StoredName;
pub use plan_context::{Context, PartyMemory, PlanMemory, TableSize};
pub use reads::TableRead;
pub(crate) use reads::{reads_of, reads_of_all};
