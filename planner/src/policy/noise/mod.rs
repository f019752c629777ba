//! Differential privacy: turns a query into one whose answer is private, or refuses it.
//!
//! The guarantee rests on three steps at each aggregate across people, whatever SQL stands below it.
//!
//! 1. **One person a row.** `proof` shows that each row depends on the rows of one person, and on nothing else that is
//!    protected. `person` has what it knows of a relation.
//! 2. **Cap.** Only so many rows of each person go on.
//! 3. **Clamp, sum and add noise.** `grouping` reads what the aggregate asks for, with `bounds` for its values and
//!    `domain` for its keys. `mechanism` builds it from `sums` and `quantile`, behind a release.
//!
//! `terms` has the owners' rules and budgets, and `report` what the analyst is told.

mod add;
mod bounds;
mod definitions;
mod domain;
mod grouping;
mod joins;
mod mechanism;
mod person;
mod proof;
mod quantile;
mod report;
mod restrictions;
mod sums;
mod terms;

pub(super) use add::{add_noise, calls_across_people};
pub(super) use terms::Terms;
