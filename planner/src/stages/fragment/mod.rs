//! Cuts a logical plan into fragments, each of which makes a derived table, and a rest that reads those.
//!
//! `place` walks the plan. The other files each offer one kind of fragment, and return to the walk through
//! `Fragmenter::place`.

mod aggregates;
mod decision;
mod fragmenter;
mod fragments;
mod hoister;
mod inner_joins;
mod joins;
mod place;
mod public_keys;
mod rank_keys;

pub(super) use decision::{Decision, DecisionKind};
pub(super) use fragments::{Action, Fragment, Fragments, MatchTask, OwnerTask, PublishTask};
pub(super) use place::fragment_query;
