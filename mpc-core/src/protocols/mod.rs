//! The protocols. `two` and `dealer` are both `additive`, and `clear` runs a circuit on one owner's own values.
//!
//! A new protocol gets a folder here, whose `mod.rs` opens with its security model and its sources. It needs:
//!
//! - its side of the computation, as a [`Protocol`](crate::protocol::Protocol);
//! - its exact costs, as a [`CostModel`](orq_cost::CostModel) and a
//!   [`CostSimulation`](crate::simulation::CostSimulation);
//! - a variant of [`Scheme`](crate::scheme::Scheme) and an entry in its `NAMES`, through which the tests find it.
//!
//! A protocol on additive shares implements only [`CorrelationSource`](additive::CorrelationSource) and
//! [`CorrelationCosts`](additive::CorrelationCosts) in place of the first two.

pub(crate) mod additive;
pub(crate) mod clear;
mod common_cost;
pub(crate) mod dealer;
pub(crate) mod rep3;
pub(crate) mod rep4;
pub(crate) mod two;
