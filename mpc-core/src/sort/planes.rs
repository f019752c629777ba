//! The steps that all sorts take on planes, numbering the rows and permuting them, and what those cost.

use orq_cost::{Cost, Keep, Operation, Route, bits_for};

use crate::error::Result;
use crate::permutation::Permutation;
use crate::protocol::Protocol;
use crate::share::{Bits, Layout, Numbers};
use crate::simulation::{CostSimulation, random_access_ns};

/// Returns shares of the planes of 0, 1, 2 and so on, for at least two rows.
pub(super) fn row_number_planes(layout: Layout, rows: usize) -> Vec<Bits> {
    let planes = Numbers::row_numbers(Layout::PLAIN, rows, bits_for(rows)).to_planes(0, 1, 0);
    planes.iter().map(|plane| Bits::public(layout, rows, plane.component(0))).collect()
}

pub(super) fn permute_planes<'a>(
    protocol: &mut dyn Protocol,
    by: &Permutation,
    route: Route,
    planes: impl IntoIterator<Item = &'a Bits>,
) -> Result<Vec<Bits>> {
    let (planes, _) = protocol.permute(by, route, Keep::all(by.rows()), &Vec::from_iter(planes), &[])?;
    Ok(planes)
}

/// Charges a permutation of so many planes, and of numbers of these widths, that keeps all rows.
pub(super) fn charge_permutation(
    model: &dyn CostSimulation,
    rows: usize,
    route: Route,
    planes: usize,
    widths: &[u32],
    cost: &mut Cost,
) {
    let operation = Operation::ApplyPermutation { rows, route, keep: Keep::all(rows), planes, widths: widths.to_vec() };
    model.charge(&operation, cost);
}

/// Charges the drawing of a shuffle, which sends no message.
pub(super) fn charge_shuffle(model: &dyn CostSimulation, rows: usize, cost: &mut Cost) {
    cost.work += (rows * model.components()) as f64 * (4.0 + random_access_ns(4 * rows));
}
