//! Thresholds: rewrites a plan so that it withholds what stands on too few people, and shows all else as it truly is.
//!
//! Nothing is withheld where it is computed, since that would change what a later operator makes of it. Instead, secret
//! conditions travel beside the data, and take effect at the result:
//!
//! - each relation has *privacy units*, which count the people that its rows are about;
//! - a column that may be withheld has a condition under which it is *shown*. What is computed from it inherits that;
//! - a row is *certain* if the analyst may know that it is there. A small group is not, and neither is a row that was
//!   filtered by a withheld cell, which stays whatever the filter says. So the rows are always the true ones and
//!   perhaps more, and an aggregate or a window is true, and shown, where all its rows are certain.
//!
//! A threshold on owners follows the same rules, with a unit that has a contribution for each owner but the analyst.
//! The conditions are ordinary expressions, so no party learns what they withheld.

mod counter;
mod dominance;
mod enforce;
mod enforcer;
mod grouping;
mod join;
mod many_to_many;
mod own_cells;
mod rollup;
mod row_numbers;
mod subquery;
mod union;
mod unit;
mod window;

pub(super) use enforce::enforce;
