//! A member that keeps nothing beyond its process. A `Member` is one node, and an `Engine` is several on loopback.
//!
//! Every node keeps the same public [`Ledger`] of what the parties hold, so each can admit and plan a query for itself.

mod answer;
mod audit;
mod budgets;
mod host;
mod ledger;
mod limits;
mod membership;
mod orders;
mod peers;
mod planning;
mod policy;
mod sharing;
mod state;

pub(crate) use budgets::{Budgets, OwnAccount};
pub(crate) use ledger::{Ledger, TablePart};
pub(crate) use limits::{Limits, Needs};
pub(crate) use membership::Membership;
pub(crate) use peers::NodePeers;
pub(crate) use policy::parse_policy;
pub(crate) use sharing::OwnParts;
pub(crate) use state::Node;
