//! The steps that all sorts take on planes, numbering the rows and permuting them, and what those cost.

use std::ops::Range;
use std::sync::Arc;

use orq_cost::{Cost, Keep, Operation, Route, bits_for};

use crate::blocks::{Blocked, Rows, SharedRows, Space, borrowed, computed, read_each, refs};
use crate::error::Result;
use crate::permutation::Permutation;
use crate::permute::{Payload, permute_in};
use crate::protocol::Protocol;
use crate::share::{Bits, Layout, RowMajorBits};
use crate::simulation::{CostSimulation, random_access_ns};

/// Planes from the lowest up, wherever they are kept.
pub(super) type Planes<'a> = Vec<SharedRows<'a, Bits>>;

/// Returns shares of the planes of 0, 1, 2 and so on, for at least two rows.
pub(super) fn row_number_planes(layout: Layout, rows: usize) -> Planes<'static> {
    (0..bits_for(rows)).map(|bit| computed(rows, move |rows| Ok(Bits::row_bit(layout, rows, bit)))).collect()
}

pub(super) fn shared(planes: Vec<Blocked<Bits>>) -> Planes<'static> {
    planes.into_iter().map(|plane| Arc::new(plane) as SharedRows<Bits>).collect()
}

/// Returns one table, or *limb*, for each 64 planes. Its rows are transposed as they are read.
pub(super) fn limbs<'a>(planes: Planes<'a>) -> Vec<SharedRows<'a, RowMajorBits>> {
    let limb = |group: &[SharedRows<'a, Bits>]| {
        let group = group.to_vec();
        computed(group[0].row_count(), move |rows| transposed(&borrowed(&group), rows))
    };
    planes.chunks(64).map(limb).collect()
}

/// Reads some rows of 1 to 64 planes as a table.
pub(super) fn transposed(planes: &[&dyn Rows<Bits>], rows: Range<usize>) -> Result<RowMajorBits> {
    Ok(RowMajorBits::new(&refs(&read_each(planes, rows)?)))
}

pub(super) fn permute_planes(
    protocol: &mut dyn Protocol,
    space: &Space,
    by: &Permutation,
    route: Route,
    planes: &[&dyn Rows<Bits>],
) -> Result<Planes<'static>> {
    let payload = Payload { planes, numbers: &[] };
    Ok(shared(permute_in(protocol, space, by, route, Keep::all(by.rows()), payload)?.planes))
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
