//! Oblivious order-preserving compaction and expansion of a text's bytes.
//!
//! Each byte carries the distance that it must move. Each layer of a logarithmic routing network moves the bytes whose
//! distance has one bit set.

use super::byte::{Byte, NUL};
use super::flags;
use crate::graph::{Bit, Graph};
use crate::int::Int;
use crate::int::binary::{at_most, binary_of_width};

/// An item in the network is a list of planes: those of its byte, then its mark, then its distance.
const MARK: usize = 8;
const DISTANCE: usize = MARK + 1;

/// Moves the bytes so that the gap of `old` zeros at each mark becomes one of `new`. Returns them with their marks.
pub(super) fn resize_gaps(
    graph: &Graph,
    bytes: &[Byte],
    marks: &[Bit],
    old: usize,
    new: usize,
) -> (Vec<Byte>, Vec<Bit>) {
    let counts = flags::prefix_sums(graph, marks, old);
    let most_gaps = counts.last().map_or(0, |total| at_most(total.high(), bytes.len()));
    let distance_bits = orq_cost::bits_for(most_gaps + 1) as usize;
    let zero = Int::constant(0);
    let mut items = Vec::with_capacity(bytes.len());
    for (at, byte) in bytes.iter().enumerate() {
        let gaps_before = if at == 0 { &zero } else { &counts[at - 1] };
        let mark = if new == 0 { Bit::ZERO } else { marks[at] };
        let in_gap = graph.parity(marks[(at + 1).saturating_sub(old)..=at].iter().copied());
        let is_empty = graph.xor(in_gap, mark);
        let mut item = byte.to_vec();
        item.push(mark);
        for bit in binary_of_width(graph, gaps_before, distance_bits) {
            item.push(graph.and_not(bit, is_empty));
        }
        items.push(item);
    }
    items.resize(bytes.len() + most_gaps * new.saturating_sub(old), vec![Bit::ZERO; DISTANCE + distance_bits]);
    let moved = route(graph, items, distance_bits, new as isize - old as isize);
    moved.iter().map(|item| (item.first_chunk().copied().unwrap_or(NUL), item[MARK])).unzip()
}

/// Moves each item by `unit` places times its distance.
///
/// No two items may meet or change their order, and an empty place is all zero. Then none collide if short steps come
/// first in a compaction, and last in an expansion.
fn route(graph: &Graph, mut items: Vec<Vec<Bit>>, distance_bits: usize, unit: isize) -> Vec<Vec<Bit>> {
    let mut levels: Vec<usize> = (0..distance_bits).collect();
    if unit > 0 {
        levels.reverse();
    }
    for level in levels {
        items = route_layer(graph, &items, DISTANCE + level, unit << level);
    }
    items
}

/// Moves the items whose plane `control` is set by `step` places.
fn route_layer(graph: &Graph, items: &[Vec<Bit>], control: usize, step: isize) -> Vec<Vec<Bit>> {
    let mut moved = Vec::with_capacity(items.len());
    for (at, here) in items.iter().enumerate() {
        let source = at.checked_add_signed(-step).and_then(|from| items.get(from));
        let mut item = Vec::with_capacity(here.len());
        for (plane, &own) in here.iter().enumerate() {
            let staying = (graph.not(here[control]), own);
            item.push(match source {
                Some(source) => graph.and_sum([(source[control], source[plane]), staying]),
                None => graph.and_sum([staying]),
            });
        }
        moved.push(item);
    }
    moved
}
