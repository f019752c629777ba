//! SQL values over a graph: columns in their several representations, and the functions on them.

mod column;
mod functions;
mod number;
mod unify;

pub use column::{Column, Data, Movement, Ranks};
pub use functions::{apply, bitwise};
pub use number::{Number, Range};
pub use unify::{concat, select, words};

use orq_circuit::Bit;

/// One word from several, a plane at a time. Shorter words have zeros on top.
fn merge_words(words: &[Vec<Bit>], merge: &dyn Fn(&[Bit]) -> Bit) -> Vec<Bit> {
    let plane =
        |index: usize| words.iter().map(|word| word.get(index).copied().unwrap_or(Bit::ZERO)).collect::<Vec<_>>();
    (0..words.iter().map(Vec::len).max().unwrap_or(0)).map(|index| merge(&plane(index))).collect()
}
