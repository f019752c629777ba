//! The part of each operation's cost that does not depend on the protocol: counts of gates, local work, and sorts.

use orq_cost::{Conversion, Cost, Gate, Operation, Route};
use orq_net::framed_length;

use crate::column::column_widths;
use crate::share::operands::{conversion_output, gate_output};
use crate::share::wire::packed_bytes;
use crate::share::word::word_bytes;
use crate::simulation::{
    BYTE_NS, CostSimulation, ITEM_NS, MESSAGE_NS, ProductBatch, TERM_NS, TRANSPOSE_NS, need_scratch, random_access_ns,
};
use crate::sort;

/// The time for each byte of a ring element that is masked or multiplied.
const ELEMENT_NS: f64 = 0.4;

/// Charges all of an operation but the messages of conversions in either direction, permutations and coin tosses.
pub(crate) fn charge_common(model: &dyn CostSimulation, operation: &Operation, cost: &mut Cost) {
    let components = model.components() as f64;
    match operation {
        Operation::Gates(gates) => {
            let mut batch = ProductBatch { result_bytes: 0, and_bytes: 0, gates };
            for &gate in gates {
                charge_gate(gate, components, cost);
                let (rows, width) = gate_output(gate);
                batch.result_bytes += packed_bytes(rows, width.unwrap_or(1));
                batch.and_bytes += and_bytes(gate);
            }
            model.charge_products(batch, 1, cost);
        }
        Operation::Convert(items) => {
            for &item in items {
                let (results, width) = conversion_output(item);
                let elements = match item {
                    Conversion::BitsToArithmetic { rows, bits, .. } => rows as f64 * f64::from(bits + 1),
                    Conversion::Select { rows, .. } => rows as f64 * 3.0,
                    Conversion::SelectTotal { rows, .. } => rows as f64 * 2.0,
                    Conversion::Count { rows, .. } => rows as f64,
                };
                cost.multiplications += results as u64;
                cost.work += 4.0 * ITEM_NS + elements * word_bytes(width) as f64 * ELEMENT_NS * components / 2.0;
            }
        }
        Operation::ArithmeticToBits(numbers) => {
            for &(rows, width) in numbers {
                let words = rows as f64 * f64::from(width.div_ceil(64));
                cost.work += (f64::from(width) * ITEM_NS + words * TRANSPOSE_NS) * components;
                need_scratch(cost, (rows * word_bytes(width)) as u64);
            }
        }
        &Operation::ApplyPermutation { rows, route, keep, planes, ref widths } => {
            let reorderings = model.reorderings() as f64 * if route == Route::Sweep { 2.0 } else { 1.0 };
            let mut all = 0;
            let mut widest = 0;
            for bytes in column_widths(planes, widths).map(|width| rows * word_bytes(width)) {
                cost.work += reorderings * (rows as f64 * random_access_ns(bytes) + bytes as f64 * ELEMENT_NS);
                all += bytes;
                widest = widest.max(bytes);
            }
            cost.work += ((rows + keep.rows()) * planes.div_ceil(64)) as f64 * TRANSPOSE_NS;
            cost.work += (planes + widths.len()) as f64 * ITEM_NS;
            // A party holds the columns, a spare one, and a message in each direction.
            need_scratch(cost, (all * (2 * model.components() - 1) + widest) as u64);
        }
        Operation::Sort(shape) => sort::charge(model, shape, cost),
        Operation::CoinToss => {}
        Operation::Deliver(rows) => {
            let bytes: usize = rows.iter().map(|rows| rows.div_ceil(8)).sum();
            let analyst = model.senders();
            cost.exchange(&Vec::from_iter((0..model.parties()).map(|party| (party, analyst, framed_length(bytes)))));
            cost.work += MESSAGE_NS + bytes as f64 * BYTE_NS;
            need_scratch(cost, bytes as u64);
        }
    }
}

/// Counts a gate, and charges its local work.
fn charge_gate(gate: Gate, components: f64, cost: &mut Cost) {
    cost.work += ITEM_NS
        + match gate {
            Gate::And { rows, terms } => rows.div_ceil(64) as f64 * (terms as f64 + 1.0) * TERM_NS,
            Gate::Lookup { rows, entries } | Gate::Tabulate { rows, entries } => {
                (rows.div_ceil(64) as f64 + 5.0) * entries as f64 * TERM_NS
            }
            Gate::Multiply { rows, width } => (rows * word_bytes(width)) as f64 * ELEMENT_NS * 2.0 * components,
            Gate::Dot { rows, width } => (rows * word_bytes(width)) as f64 * ELEMENT_NS,
        };
    match gate_output(gate) {
        (rows, None) => cost.and_gates += rows as u64,
        (rows, Some(_)) => cost.multiplications += rows as u64,
    }
}

/// Returns the packed size of a gate's single ANDs.
fn and_bytes(gate: Gate) -> usize {
    match gate {
        Gate::And { rows, terms: count }
        | Gate::Lookup { rows, entries: count }
        | Gate::Tabulate { rows, entries: count } => count * rows.div_ceil(8),
        Gate::Multiply { .. } | Gate::Dot { .. } => 0,
    }
}
