//! Verifies an order that an owner has shared with its rows, in one pass.
//!
//! Merges open positions that are harmless only if their runs are sorted, so no order is used before it has passed. The
//! check reads one part alone, and its verdict tells nothing of any other.

use orq_catalog::{OrderForm, RowOrder};
use orq_circuit::{Bit, Graph, Permutation};
use orq_cost::{Keep, Route, SortAlgorithm, SortShape};

use super::delivery::Delivery;
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::scan::{stored_nulls, stored_valid, stored_word};
use crate::physical::OperatorKind;

/// The tables of a check: the owner's part, and one column with the entry at each position of the order.
pub const CHECKED_PART: usize = 0;
pub const SOURCES: usize = 1;

/// The planes of the rows that an order arranges.
struct PartPlanes {
    rows: usize,
    /// This is the word that the order sorts by.
    word: Vec<Bit>,
    /// These of its planes mark a dummy or a NULL.
    flags: Vec<usize>,
}

/// Delivers one bit, which is set if the order is false. The order's permutation is offered to the store.
pub fn false_order(cx: &mut Lowering<'_>, order: &RowOrder) -> Delivery {
    let graph = cx.graph;
    let tables = &cx.scanner.schema.tables;
    let table = &tables[CHECKED_PART];
    let size = cx.scanner.sizes[CHECKED_PART];
    let length = cx.scanner.sizes[SOURCES].rows;
    cx.recorder.begin(OperatorKind::OrderCheck, &[]);
    let sources = stored_word(graph, &tables[SOURCES], SOURCES, 0, length);
    let permutation = graph.sort(&sources, SortShape::of_known_order(length, SortAlgorithm::Sources));
    cx.sorter.store(permutation);

    // A NULL with a code would stand apart from the other NULLs.
    let mut part = PartPlanes { rows: size.rows, word: Vec::new(), flags: Vec::new() };
    let mut coded_nulls = Vec::new();
    for &place in order.columns.iter().rev() {
        let code = stored_word(graph, table, CHECKED_PART, place, size.rows);
        let null = stored_nulls(graph, table, CHECKED_PART, place, size.rows);
        coded_nulls.push(graph.and(null, graph.any(code.iter().copied())));
        part.word.extend(code);
        part.add_flag(null);
    }
    part.add_flag(graph.not(stored_valid(graph, CHECKED_PART, size)));

    let is_false = match order.form {
        OrderForm::Sorted => part.falls(graph, permutation, order.is_key(table)),
        OrderForm::Markers => part.after_markers(graph, length - size.rows).falls(graph, permutation, false),
        OrderForm::Slots => part.misses_slot(graph, permutation, length),
    };
    cx.recorder.end(Relation::new(&mut cx.evaluator.names, size.rows));
    Delivery::of_planes(&[graph.or(is_false, graph.any_row(graph.any(coded_nulls), size.rows))], 1)
}

impl PartPlanes {
    fn add_flag(&mut self, flag: Bit) {
        self.flags.push(self.word.len());
        self.word.push(flag);
    }

    /// Puts markers before the rows of one column. A plane below the code tells a row from its marker.
    fn after_markers(&self, graph: &Graph, markers: usize) -> PartPlanes {
        let (code, flags) = self.word.split_at(self.flags[0]);
        let marker_code = graph.row_bits(markers);
        let at = |word: &[Bit], bit: usize| word.get(bit).copied().unwrap_or(Bit::ZERO);
        let both = |marker: Bit, row: Bit| graph.concat(&[(marker, markers), (row, self.rows)]);
        let mut word = vec![both(Bit::ZERO, Bit::ONE)];
        word.extend((0..code.len().max(marker_code.len())).map(|bit| both(at(&marker_code, bit), at(code, bit))));
        word.extend(flags.iter().map(|&flag| both(Bit::ZERO, flag)));
        PartPlanes { rows: markers + self.rows, word, flags: Vec::new() }
    }

    /// Whether some word is less than the one before it in the order. In a key, one with all its values must be greater.
    fn falls(&self, graph: &Graph, order: Permutation, is_key: bool) -> Bit {
        let pairs = self.rows - 1;
        let sorted = Vec::from_iter(self.word.iter().map(|&bit| graph.forward(order, bit)));
        let mut later = Vec::from_iter(sorted.iter().map(|&bit| graph.slice(bit, 1, pairs)));
        let mut earlier = Vec::from_iter(sorted.iter().map(|&bit| graph.slice(bit, 0, pairs)));
        if is_key {
            earlier.insert(0, graph.not(graph.any(self.flags.iter().map(|&flag| later[flag]))));
            later.insert(0, Bit::ZERO);
        }
        graph.any_row(graph.less_words(&later, &earlier), pairs)
    }

    /// Whether a row with a value goes to another slot than that of its code.
    fn misses_slot(&self, graph: &Graph, order: Permutation, slots: usize) -> Bit {
        let (code, flags) = self.word.split_at(self.flags[0]);
        let back = |bit: Bit| graph.route(order, Route::Backward, Keep::all(self.rows), bit);
        let is_placed = graph.equal_words(&Vec::from_iter(graph.row_bits(slots).into_iter().map(back)), code);
        graph.any_row(graph.not(graph.any(flags.iter().copied().chain([is_placed]))), self.rows)
    }
}
