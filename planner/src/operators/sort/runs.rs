//! The runs of equal keys in a sorted order.

use orq_circuit::{Bit, Graph, Permutation};

/// The planes of a word that can tell rows apart.
pub fn secret_planes(word: &[Bit]) -> Vec<Bit> {
    word.iter().copied().filter(|bit| bit.as_constant().is_none()).collect()
}

/// In sorted order, marks the first row and each whose word differs from that of the row before.
pub fn run_starts(graph: &Graph, order: Permutation, word: &[Bit], rows: usize) -> Bit {
    starts_of_runs(graph, order, word, rows, 1)
}

/// In sorted order, marks the first `count` rows of each run of equal words.
pub fn starts_of_runs(graph: &Graph, order: Permutation, word: &[Bit], rows: usize, count: usize) -> Bit {
    let sorted: Vec<Bit> = secret_planes(word).into_iter().map(|bit| graph.forward(order, bit)).collect();
    let before: Vec<Bit> = sorted.iter().map(|&bit| graph.delay(bit, count, rows)).collect();
    graph.not(graph.and(graph.equal_words(&sorted, &before), graph.delay(Bit::ONE, count, rows)))
}

/// The rows that end a run, from those that start one.
pub fn run_ends(graph: &Graph, starts: Bit, rows: usize) -> Bit {
    let rest = rows.saturating_sub(1);
    graph.concat(&[(graph.slice(starts, 1, rest), rest), (Bit::ONE, rows.min(1))])
}
