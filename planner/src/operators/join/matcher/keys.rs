//! Encodes the keys of both sides of a join as words that are equal exactly where the keys match.

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph};

use crate::operators::relation::Relation;
use crate::operators::scan::values_of_width;
use crate::physical::{JoinKey, LEFT, RIGHT};
use crate::value::{self, Column, Data};

/// One side's keys, in an encoding that both sides share.
#[derive(Clone, Debug)]
pub struct JoinSide {
    pub rows: usize,
    pub word: Vec<Bit>,
    /// This is not set where the key is NULL or outside the encoding. Such a row neither sends nor receives.
    pub usable: Bit,
}

pub struct EncodedKeys {
    pub sides: [JoinSide; 2],
    /// The words that can match are all below this.
    pub domain: usize,
}

/// The first key is the most significant.
pub fn encode_keys(graph: &Graph, relations: [&Relation; 2], keys: &[JoinKey]) -> EncodedKeys {
    let rows = relations.map(|relation| relation.rows);
    let mut all =
        EncodedKeys { sides: rows.map(|rows| JoinSide { rows, word: Vec::new(), usable: Bit::ONE }), domain: 1 };
    for key in keys.iter().rev() {
        let columns = [LEFT, RIGHT].map(|side| &relations[side].columns[&key.columns[side]]);
        let mut own = encode_values(graph, columns, rows);
        let null_is_a_value = key.nulls_match && columns.iter().any(|column| column.null != Bit::ZERO);
        for (side, column) in own.sides.iter_mut().zip(columns) {
            if null_is_a_value {
                side.word = side.word.iter().map(|&bit| graph.and_not(bit, column.null)).collect();
                side.word.push(column.null);
                side.usable = graph.or(side.usable, column.null);
            } else {
                side.usable = graph.and_not(side.usable, column.null);
            }
        }
        let capacity = values_of_width(own.sides[LEFT].word.len());
        let values = if null_is_a_value { capacity } else { own.domain.min(capacity) };
        all.domain = values_of_width(all.sides[LEFT].word.len()).saturating_mul(values);
        for (side, own) in all.sides.iter_mut().zip(own.sides) {
            side.word.extend(own.word);
            side.usable = graph.and(side.usable, own.usable);
        }
    }
    all
}

/// Encodes one key on both sides, with no regard to NULLs.
fn encode_values(graph: &Graph, columns: [&Column; 2], rows: [usize; 2]) -> EncodedKeys {
    if !columns.iter().any(|column| matches!(column.data, Data::Number(_))) {
        let mut words = value::words(graph, &columns).into_iter();
        let sides = rows.map(|rows| JoinSide { rows, word: words.next().unwrap_or_default(), usable: Bit::ONE });
        return EncodedKeys { sides, domain: usize::MAX };
    }
    // The narrower encoding serves both, since a value outside it has no match.
    let (left, right) = columns[LEFT].number(graph).aligned_ints(graph, &columns[RIGHT].number(graph));
    let narrow = if right.bits().len() < left.bits().len() { &right } else { &left };
    let first = narrow.offset();
    let width = narrow.bits().len();
    let last = first + (BigInt::from(1) << width) - 1;
    let domain = usize::try_from(left.high().min(right.high()) - first + 1).unwrap_or(usize::MAX);
    let ints = [&left, &right];
    let sides = [LEFT, RIGHT].map(|side| JoinSide {
        rows: rows[side],
        word: ints[side].word(graph, first, width),
        usable: ints[side].between(graph, first, &last),
    });
    EncodedKeys { sides, domain }
}
