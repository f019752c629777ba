//! Numbers the values of a column with a small domain, and lists them as public rows.

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph, Int};
use orq_cost::bits_for;

use crate::value::{Column, Data, Number};

/// A column as a number below `size`, with NULL as the last.
pub struct DomainCode {
    pub word: Vec<Bit>,
    pub size: usize,
    pub column: Column,
}

impl DomainCode {
    pub fn of(graph: &Graph, column: &Column) -> DomainCode {
        let values = column.domain();
        let code = match &column.data {
            Data::Number(number) => number.int(graph).word_above(graph, &number.low),
            _ => column.word(graph),
        };
        let size = values + usize::from(column.null != Bit::ZERO);
        let width = bits_for(size) as usize;
        let mut word = graph.mux_words(column.null, &Graph::constant_word(&BigInt::from(values), width), &code);
        word.truncate(width);
        DomainCode { word, size, column: column.clone() }
    }
}

/// The keys in a table that has one row for each combination of their values. The first key changes slowest.
pub fn enumerate_domain(graph: &Graph, keys: &[DomainCode]) -> Vec<DomainCode> {
    let rows: usize = keys.iter().map(|key| key.size).product();
    let mut period = rows;
    let mut listed = Vec::new();
    for key in keys {
        period /= key.size;
        let plane = |test: &dyn Fn(usize) -> bool| graph.public((0..rows).map(|row| test(row / period % key.size)));
        // A lone key is each row's number, by which a join knows it for a range.
        let word: Vec<Bit> = if key.size == rows {
            graph.row_bits(rows)
        } else {
            (0..key.word.len()).map(|bit| plane(&|code| code >> bit & 1 == 1)).collect()
        };
        let null = if key.size > key.column.domain() { plane(&|code| code == key.column.domain()) } else { Bit::ZERO };
        let column = match &key.column.data {
            Data::Number(number) => {
                let int = Int::new(number.low.clone(), word.clone()).within(&number.low, &number.high);
                Column::new(Data::Number(Number::from_int(int, number.scale)), null)
            }
            _ => key.column.with_word(graph, word.clone(), null),
        };
        listed.push(DomainCode { word, size: key.size, column });
    }
    listed
}
