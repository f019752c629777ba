//! A rough cost model for the planner's own tests, so that they do not move with the prices of a real protocol.

use orq_cost::{Conversion, Cost, CostModel, Gate, Operation, Route, SortAlgorithm, SortShape, bits_for};

/// A protocol that sends one bit for an AND gate, as replicated sharing does.
pub struct TestModel;

struct Traffic {
    bits: usize,
    rounds: usize,
}

impl CostModel for TestModel {
    fn senders(&self) -> usize {
        1
    }

    fn components(&self) -> usize {
        2
    }

    fn summands(&self) -> usize {
        2
    }

    fn charge(&self, operation: &Operation, cost: &mut Cost) {
        let traffic = match operation {
            Operation::Gates(gates) => Traffic { bits: gates.iter().map(gate_bits).sum(), rounds: 1 },
            Operation::Convert(conversions) => {
                Traffic { bits: conversions.iter().map(conversion_bits).sum(), rounds: 2 }
            }
            Operation::ArithmeticToBits(numbers) => {
                Traffic { bits: numbers.iter().map(|&(rows, width)| rows * width as usize).sum(), rounds: 1 }
            }
            Operation::ApplyPermutation { rows, route, keep, planes, widths } => {
                let passes = if *route == Route::Sweep { 2 } else { 1 };
                let width = planes + widths.iter().sum::<u32>() as usize;
                Traffic { bits: (passes * rows + keep.rows()) * width, rounds: 3 * passes }
            }
            Operation::Sort(shape) => sort_traffic(shape),
            Operation::CoinToss => Traffic { bits: 256, rounds: 2 },
            Operation::Deliver(planes) => Traffic { bits: planes.iter().sum(), rounds: 1 },
        };
        cost.bytes[0] += traffic.bits.div_ceil(8) as u64;
        cost.clocks[0] += traffic.rounds as u64;
    }
}

fn gate_bits(gate: &Gate) -> usize {
    match *gate {
        Gate::And { rows, .. } | Gate::Lookup { rows, .. } => rows,
        Gate::Tabulate { entries, .. } => entries,
        Gate::Multiply { rows, width } => rows * width as usize,
        Gate::Dot { width, .. } => width as usize,
    }
}

fn conversion_bits(conversion: &Conversion) -> usize {
    match *conversion {
        Conversion::BitsToArithmetic { rows, bits, width } => rows * (bits * width) as usize,
        Conversion::Select { rows, width }
        | Conversion::SelectTotal { rows, width }
        | Conversion::Count { rows, width } => rows * width as usize,
    }
}

fn sort_traffic(shape: &SortShape) -> Traffic {
    let log_rows = bits_for(shape.rows) as usize;
    let width = shape.key_bits + log_rows;
    let comparing = |levels: usize, shallow: bool| {
        let gates = if shallow { 2 * width } else { width };
        let depth = if shallow { bits_for(width) as usize } else { width };
        Traffic { bits: levels * shape.rows * gates, rounds: levels * depth }
    };
    match shape.algorithm {
        SortAlgorithm::Sources | SortAlgorithm::Destinations => Traffic { bits: 3 * shape.rows * log_rows, rounds: 4 },
        SortAlgorithm::Quick { shallow } | SortAlgorithm::Digits { shallow } => {
            comparing(2 + bits_for(shape.limit) as usize, shallow)
        }
        SortAlgorithm::Network { shallow } => comparing(log_rows * (log_rows + 1) / 2, shallow),
        SortAlgorithm::Merge { shallow } => comparing(log_rows, shallow),
        SortAlgorithm::Radix { digit } => {
            let passes = shape.key_bits.div_ceil(digit as usize);
            Traffic { bits: passes * shape.rows * log_rows * (4 + (1 << digit)), rounds: 8 * passes }
        }
    }
}
