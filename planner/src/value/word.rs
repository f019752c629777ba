//! Operations on words, which are lists of planes with the lowest first.

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph, Int};

use crate::logical::Func;

/// Makes one word from several, a plane at a time. Shorter words have zeros on top.
pub fn merge_words(words: &[Vec<Bit>], merge: &dyn Fn(&[Bit]) -> Bit) -> Vec<Bit> {
    let width = words.iter().map(Vec::len).max().unwrap_or(0);
    let mut merged = Vec::with_capacity(width);
    for index in 0..width {
        let planes: Vec<Bit> = words.iter().map(|word| word.get(index).copied().unwrap_or(Bit::ZERO)).collect();
        merged.push(merge(&planes));
    }
    merged
}

/// Builds `&`, `|` or `^` on two's complements that are wide enough for both operands.
pub fn bitwise(graph: &Graph, func: Func, a: &Int, b: &Int) -> Int {
    let sign = a.magnitude().max(b.magnitude()).bits() as usize;
    let [a, b] = [a, b].map(|int| int.word(graph, &BigInt::ZERO, sign + 1));
    let combine = |a, b| match func {
        Func::BitAnd => graph.and(a, b),
        Func::BitOr => graph.or(a, b),
        _ => graph.xor(a, b),
    };
    let mut word = Vec::from_iter(a.into_iter().zip(b).map(|(a, b)| combine(a, b)));
    word[sign] = graph.not(word[sign]);
    Int::new(-(BigInt::from(1) << sign), word)
}
