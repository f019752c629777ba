//! A rehearsal of the four parties' messages.

use orq_cost::{Conversion, Cost, CostModel, Keep, Operation, Route};

use super::convert::split_bytes;
use super::permute::{admission, outsider};
use super::relay::{Relay, Round};
use super::{CROSSING, HALVES, OPENINGS, PAIRS, PARTIES, SLOTS, keys};
use crate::bundle::Outline;
use crate::permutation::legs;
use crate::protocol::{TOSS_BYTES, conversion_input, conversion_output};
use crate::share::wire::packed_bytes;
use crate::simulation::{self, BYTE_NS, Batch, CostSimulation, all_links, exchange, need, repeat};

pub(crate) struct Rep4Costs;

pub(crate) fn charge_start(tally: &mut Cost) {
    for bytes in keys::MESSAGES {
        exchange(all_links(PARTIES).map(|(from, to)| (from, to, bytes)), tally);
    }
}

fn relay(relays: &[Relay], length: usize, tally: &mut Cost) {
    let round = Round { relays, length };
    exchange(all_links(PARTIES).map(|(from, to)| (from, to, round.bytes(from, to))), tally);
    // Each byte is also computed by the party that vouches for it, and hashed at both ends.
    tally.work += 2.0 * BYTE_NS * (relays.len() * length) as f64 / PARTIES as f64;
    need(tally, (3 * SLOTS * length) as u64);
}

fn convert(items: &[Conversion], tally: &mut Cost) {
    let mut flags = 0;
    let mut products = 0;
    for &item in items {
        let (results, width) = conversion_output(item);
        let selects = matches!(item, Conversion::Select { .. } | Conversion::SelectTotal { .. });
        flags += packed_bytes(if selects { conversion_input(item).0 } else { results }, width);
        products += if selects { packed_bytes(results, width) } else { 0 };
    }
    relay(HALVES, items.iter().copied().map(split_bytes).sum(), tally);
    relay(CROSSING, flags, tally);
    relay(&PAIRS, products, tally);
}

fn travel(rows: usize, route: Route, keep: Keep, planes: usize, widths: &[u32], tally: &mut Cost) {
    let whole = Outline::row_words(rows, planes, widths).length();
    let idle = Vec::from_iter(legs(PARTIES, false, route).iter().map(|leg| outsider(rows, leg.factor)));
    for pair in idle.windows(2).filter(|pair| pair[0] != pair[1]) {
        relay(&admission(pair[0], Some(pair[1])), whole, tally);
    }
    relay(&admission(idle[idle.len() - 1], None), Outline::shares(keep.rows(), planes, widths).length(), tally);
}

impl CostSimulation for Rep4Costs {
    fn products(&self, batch: Batch, times: u64, tally: &mut Cost) {
        repeat(times, tally, |tally| relay(&PAIRS, batch.results, tally));
    }

    fn open(&self, values: &Outline, tally: &mut Cost) {
        relay(&OPENINGS, values.length(), tally);
    }

    /// Two components along each of three factors.
    fn gathers(&self) -> usize {
        2 * SLOTS
    }
}

impl CostModel for Rep4Costs {
    fn senders(&self) -> usize {
        PARTIES
    }

    fn components(&self) -> usize {
        SLOTS
    }

    fn summands(&self) -> usize {
        HALVES.len()
    }

    fn charge(&self, operation: &Operation, tally: &mut Cost) {
        simulation::charge_shared(self, operation, tally);
        match operation {
            Operation::Convert(items) => convert(items, tally),
            Operation::ArithmeticToBits(numbers) => {
                relay(HALVES, numbers.iter().map(|&(rows, width)| rows.div_ceil(8) * width as usize).sum(), tally)
            }
            Operation::ApplyPermutation { rows, route, keep, planes, widths } => {
                travel(*rows, *route, *keep, *planes, widths, tally)
            }
            Operation::CoinToss => self.open(&Outline::planes(TOSS_BYTES, 8), tally),
            Operation::Gates(_) | Operation::Sort(_) | Operation::Deliver(_) => {}
        }
    }
}
