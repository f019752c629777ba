//! Waksman's permutation network (JACM 1968) for any number of rows (Beauquier and Darrot, 2002).
//!
//! It works in place. Switches pair each even row with the next. The even rows and the odd rows then each go through a
//! network of their own, and switches pair them once more, but for the last row. So a layer at depth `d` pairs rows
//! that are `2^d` apart.

use std::fmt;

use zeroize::Zeroizing;

use crate::error::{Result, require};
use crate::word::bit;

/// The settings of the switches that carry out one permutation. They are as secret as it is.
pub struct WaksmanNetwork {
    rows: usize,
    /// Each depth has the bits of its layer on the way in, and those of its layer on the way out.
    settings: Vec<[Zeroizing<Vec<u64>>; 2]>,
}

impl fmt::Debug for WaksmanNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Network({} rows, redacted)", self.rows)
    }
}

/// Switches that touch no row twice.
#[derive(Clone, Copy)]
pub(crate) struct Layer {
    depth: u32,
    outward: bool,
    pub switches: usize,
}

impl Layer {
    /// Returns the rows that a switch may swap.
    #[inline]
    pub fn rows(self, switch: usize) -> (usize, usize) {
        let first = switch + (switch >> self.depth << self.depth);
        (first, first + (1 << self.depth))
    }
}

fn depths(rows: usize) -> u32 {
    rows.next_power_of_two().ilog2()
}

/// Lists the layers in the order in which they apply.
pub(crate) fn layers(rows: usize) -> impl DoubleEndedIterator<Item = Layer> {
    let layer = move |depth: u32, outward: bool| {
        let apart = 1 << depth;
        let paired = if outward { rows - apart } else { rows };
        Layer { depth, outward, switches: paired / (2 * apart) * apart + (paired % (2 * apart)).saturating_sub(apart) }
    };
    let inward = (0..depths(rows)).map(move |depth| layer(depth, false));
    inward.chain((0..depths(rows)).rev().map(move |depth| layer(depth, true)))
}

/// While routing, this marks a pair of rows whose switch on the way out has not been set yet.
const UNSET: u32 = u32::MAX;

fn is_permutation(order: &[u32]) -> bool {
    let mut seen = vec![false; order.len()];
    for &row in order {
        match seen.get_mut(row as usize) {
            Some(seen) if !*seen => *seen = true,
            _ => return false,
        }
    }
    true
}

impl WaksmanNetwork {
    /// Finds the settings that put row `order[i]` in place `i`.
    pub fn route(order: &[u32]) -> Result<WaksmanNetwork> {
        let rows = order.len();
        require(rows < UNSET as usize && is_permutation(order), "an order must name each row once")?;

        let plane = || Zeroizing::new(vec![0; rows.div_ceil(128)]);
        let mut network = WaksmanNetwork { rows, settings: (0..depths(rows)).map(|_| [plane(), plane()]).collect() };
        let [mut sources, mut spare, mut next] = [(); 3].map(|()| Zeroizing::new(vec![0; rows + 1]));
        sources[..rows].copy_from_slice(order);
        network.split(0, 0, &mut sources[..rows], &mut spare, &mut next);
        Ok(network)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Returns the memory that the settings take.
    pub fn held_bytes(&self) -> usize {
        self.settings.len() * 2 * self.rows.div_ceil(128) * 8
    }

    /// Returns a function that gives 1 for each of the layer's switches that swaps.
    pub(crate) fn settings(&self, layer: Layer) -> impl Fn(usize) -> u8 {
        let plane = &self.settings[layer.depth as usize][usize::from(layer.outward)];
        move |switch| bit(plane, switch)
    }

    /// Routes the rows that are `residue` modulo `2^depth`, whose output `i` is their input `sources[i]`.
    fn split(&mut self, depth: usize, residue: usize, sources: &mut [u32], spare: &mut [u32], next: &mut [u32]) {
        let rows = sources.len();
        if rows < 2 {
            return;
        }
        let [inward, outward] = &mut self.settings[depth];
        let set = |plane: &mut [u64], pair: usize, swaps: u32| {
            let switch = pair << depth | residue;
            plane[switch / 64] |= u64::from(swaps & 1) << (switch % 64);
        };
        if rows == 2 {
            return set(inward, 0, sources[0]);
        }

        // An odd count gets a last row that stays in its place and goes through the odd half.
        let pairs = rows.div_ceil(2);
        let source = |output: usize| sources.get(output).copied().unwrap_or(rows as u32);
        for output in 0..2 * pairs {
            spare[source(output) as usize] = output as u32;
        }
        // If an output comes through the odd half, its neighbour does not, so the neighbour of that one's source does.
        for output in 0..2 * pairs {
            next[output] = spare[source(output ^ 1) as usize ^ 1];
        }

        let (evens, odds) = spare.split_at_mut(pairs);
        evens.fill(UNSET);
        for start in (0..pairs).rev() {
            let mut output = 2 * start + 1;
            while evens[output / 2] == UNSET {
                evens[output / 2] = output as u32 ^ 1;
                output = next[output] as usize;
            }
        }
        for (pair, (even, odd)) in evens.iter_mut().zip(odds).enumerate() {
            let output = *even;
            let input = source(*even as usize);
            // The added row has no switches. Its bits are zero, and only need a place that exists.
            set(outward, pair.min(rows / 2 - 1), output);
            set(inward, (input as usize / 2).min(rows / 2 - 1), input);
            *even = input / 2;
            *odd = source(output as usize ^ 1) / 2;
        }

        sources.copy_from_slice(&spare[..rows]);
        let (evens, odds) = sources.split_at_mut(pairs);
        self.split(depth + 1, residue, evens, spare, next);
        self.split(depth + 1, residue | 1 << depth, odds, spare, next);
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::seq::SliceRandom;

    use super::*;

    fn check(order: &[u32]) {
        let network = WaksmanNetwork::route(order).unwrap();
        let mut rows: Vec<u32> = (0..order.len() as u32).collect();
        for layer in layers(order.len()) {
            for switch in (0..layer.switches).filter(|&switch| network.settings(layer)(switch) == 1) {
                let (first, second) = layer.rows(switch);
                rows.swap(first, second);
            }
        }
        assert_eq!(rows, order);
    }

    fn check_all(order: &mut [u32], fixed: usize) {
        if fixed == order.len() {
            return check(order);
        }
        for other in fixed..order.len() {
            order.swap(fixed, other);
            check_all(order, fixed + 1);
            order.swap(fixed, other);
        }
    }

    #[test]
    fn routes_every_small_order() {
        for rows in 0..=7 {
            check_all(&mut Vec::from_iter(0..rows), 0);
        }
    }

    #[test]
    fn routes_random_orders() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for rows in (8..520).chain([4095, 4096, 4097, 100_003]) {
            let mut order = Vec::from_iter(0..rows);
            check(&order);
            order.shuffle(&mut rng);
            check(&order);
        }
    }

    #[test]
    fn has_the_published_number_of_switches() {
        for rows in 0..600 {
            let published: u32 = (1..=rows).map(depths).sum();
            assert_eq!(layers(rows).map(|layer| layer.switches).sum::<usize>(), published as usize);
        }
    }
}
