//! Finds the orders that owners have shared for a key, and makes the order of several parts from them.
//!
//! The rule `owner-orders` is sound because the parties have verified each order on the very planes that the key has.

use std::ops::Range;

use orq_catalog::{OrderForm, RowOrder, Schema, SqlError, Table};
use orq_circuit::{Bit, Graph, Input, InputVector, Op, OwnerOrder, Permutation, Vector};
use orq_cost::{Keep, Route};

use super::block_merge::Run;
use crate::context::Context;
use crate::operators::scan::{stored_nulls, stored_valid, stored_word};
use crate::physical::{Optimizer, PartFacts, RunPlan, RunTree, SortedSide, choose_run};
use crate::rewrite::Rule;
use crate::value::{Column, Data};

/// Some rows of some columns of a table, as their owners shared them.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredKey {
    pub table: usize,
    /// The columns go by their places in the table. The first is the most significant.
    pub places: Vec<usize>,
    /// The rows are those of whole parts.
    pub rows: Range<usize>,
}

/// One part of a key's rows.
pub struct KeyPart<'a> {
    /// The rows are counted from the key's first.
    pub rows: Range<usize>,
    orders: &'a [RowOrder],
    first_order: OwnerOrder,
}

/// One of the orders of a part.
#[derive(Clone, Copy)]
pub struct PartOrder<'a> {
    pub definition: &'a RowOrder,
    pub length: usize,
    id: OwnerOrder,
}

#[derive(Clone, Copy)]
pub struct OwnerOrders<'a> {
    pub graph: &'a Graph,
    pub optimizer: &'a Optimizer<'a>,
    pub schema: &'a Schema,
    pub context: &'a Context<'a>,
}

impl PartOrder<'_> {
    pub fn permutation(self, graph: &Graph) -> Permutation {
        graph.owner_order(self.id, self.length)
    }
}

impl<'a> KeyPart<'a> {
    /// The first of its orders that passes the test.
    pub fn order(&self, table: &Table, test: impl Fn(&RowOrder) -> bool) -> Option<PartOrder<'a>> {
        let place = self.orders.iter().position(test)?;
        let definition = &self.orders[place];
        let id = OwnerOrder { order: place as u32, ..self.first_order };
        Some(PartOrder { definition, length: definition.length(table, self.rows.len()), id })
    }
}

impl<'a> OwnerOrders<'a> {
    /// The key that these columns are, if they are all one table's own and its parts are known.
    pub fn stored_key(self, columns: &[Column]) -> Option<StoredKey> {
        let mut key: Option<StoredKey> = None;
        for column in columns {
            let (table, place) = self.graph.tentatively(|| self.stored_place(column))?;
            let rows = 0..self.context.tables[table].rows;
            let key = key.get_or_insert(StoredKey { table, places: Vec::new(), rows });
            if key.table != table {
                return None;
            }
            key.places.push(place);
        }
        key
    }

    /// Whether these are stored columns, in which the query has made no NULL.
    pub fn has_stored_nulls(self, columns: &[Column]) -> bool {
        let Some(StoredKey { table, places, rows }) = self.stored_key(columns) else { return false };
        let nulls = |place: usize| stored_nulls(self.graph, &self.schema.tables[table], table, place, rows.len());
        let is_stored = |(column, place): (&Column, usize)| column.null == Bit::ZERO || column.null == nulls(place);
        self.graph.tentatively(|| columns.iter().zip(places).all(is_stored))
    }

    /// The table and the place of the stored column whose planes the column has.
    fn stored_place(self, column: &Column) -> Option<(usize, usize)> {
        if matches!(&column.data, Data::Number(number) if !number.has_int()) {
            return None;
        }
        let word = column.word(self.graph);
        let op = self.graph.nodes().get(word.first()?.id()).op;
        let Op::Input(Input { table, part: InputVector::Plane { column: place, .. } }) = op else { return None };
        let table = table as usize;
        let place = place as usize;
        self.context.parts.get(table).filter(|parts| !parts.parts.is_empty())?;
        let stored = stored_word(self.graph, &self.schema.tables[table], table, place, self.context.tables[table].rows);
        (word == stored).then_some((table, place))
    }

    /// Lists the parts that have any of the key's rows.
    pub fn parts(self, key: &StoredKey) -> Vec<KeyPart<'a>> {
        let mut parts = Vec::new();
        for (place, (rows, part)) in self.context.parts[key.table].spans().enumerate() {
            if !rows.is_empty() && key.rows.contains(&rows.start) {
                let first_order =
                    OwnerOrder { table: key.table as u32, part: place as u32, order: 0, end_row: rows.end as u32 };
                let rows = rows.start - key.rows.start..rows.end - key.rows.start;
                parts.push(KeyPart { rows, orders: &part.orders, first_order });
            }
        }
        orq_meter::spend(self.context.parts[key.table].parts.len());
        parts
    }

    /// Gives the places among the key's columns in the sequence that an owner has sorted by, or else as they are.
    pub fn sequence(self, key: &StoredKey) -> Vec<usize> {
        let count = key.places.len();
        for order in self.parts(key).iter().flat_map(|part| part.orders).filter(|order| order.columns.len() >= count) {
            let position = |column: &usize| key.places.iter().position(|place| place == column);
            let sequence: Option<Vec<usize>> = order.columns[..count].iter().map(position).collect();
            if let Some(sequence) = sequence.filter(|sequence| (0..count).all(|place| sequence.contains(&place))) {
                return sequence;
            }
        }
        (0..count).collect()
    }

    /// The word that an owner's order sorts by. `codes` stand for the columns' own planes, and rise with them.
    pub fn word(self, key: &StoredKey, codes: &[Vec<Bit>]) -> Vec<Bit> {
        let graph = self.graph;
        let size = self.context.tables[key.table];
        let definition = &self.schema.tables[key.table];
        let mut word = Vec::new();
        for (&place, code) in key.places.iter().zip(codes).rev() {
            word.extend(code);
            word.push(stored_nulls(graph, definition, key.table, place, size.rows));
        }
        let slice = |bit: Bit| graph.slice(bit, key.rows.start, key.rows.len());
        word.into_iter().map(slice).chain([graph.not(slice(stored_valid(graph, key.table, size)))]).collect()
    }

    /// That word on the columns' own planes.
    pub fn own_word(self, key: &StoredKey) -> Vec<Bit> {
        let rows = self.context.tables[key.table].rows;
        let code = |&place: &usize| stored_word(self.graph, &self.schema.tables[key.table], key.table, place, rows);
        self.word(key, &Vec::from_iter(key.places.iter().map(code)))
    }

    /// What the order of the key's rows costs, if owners have done enough of the work.
    pub fn sorted_side(self, key: &StoredKey) -> Option<SortedSide> {
        let parts = self.parts(key);
        let plan = self.plan(key, &parts)?;
        let table = &self.schema.tables[key.table];
        let is_verified_key = |order: PartOrder<'_>| {
            order.definition.form == OrderForm::Sorted
                && order.definition.columns == key.places
                && order.definition.is_key(table)
        };
        let is_unique = matches!(&parts[..], [only] if self.sorting_order(key, only).is_some_and(is_verified_key));
        Some(SortedSide { price: plan.price, is_unique })
    }

    fn plan(self, key: &StoredKey, parts: &[KeyPart<'a>]) -> Option<RunPlan> {
        let facts_of = |part: &KeyPart<'a>| PartFacts {
            rows: part.rows.len(),
            order: self.sorting_order(key, part).map(|order| (order.definition.form, order.length)),
        };
        let facts = Vec::from_iter(parts.iter().map(facts_of));
        if facts.iter().all(|part| part.order.is_none()) || !self.optimizer.rules.allows(Rule::OwnerOrders) {
            return None;
        }
        let columns = &self.schema.tables[key.table].columns;
        let key_bits = key.places.iter().map(|&place| columns[place].encoding.width()).sum();
        Some(choose_run(self.optimizer, &facts, key_bits)).filter(|plan| !matches!(plan.tree, RunTree::Sort(_)))
    }

    /// An order of the part in which its rows are sorted by the key.
    fn sorting_order(self, key: &StoredKey, part: &KeyPart<'a>) -> Option<PartOrder<'a>> {
        let table = &self.schema.tables[key.table];
        let in_form = |form| part.order(table, |order| order.form == form && order.columns.starts_with(&key.places));
        in_form(OrderForm::Sorted).or_else(|| in_form(OrderForm::Markers))
    }

    /// The run of the key's rows by a [`word`](OwnerOrders::word), unless a sort of them all is cheaper.
    pub fn run(self, key: &StoredKey, word: &[Bit]) -> Result<Option<Run>, SqlError> {
        let parts = self.parts(key);
        self.plan(key, &parts).map(|plan| self.emit(key, &parts, &plan.tree, word)).transpose()
    }

    fn emit(self, key: &StoredKey, parts: &[KeyPart<'a>], tree: &RunTree, word: &[Bit]) -> Result<Run, SqlError> {
        let graph = self.graph;
        let span = match tree {
            RunTree::Merge(halves) => {
                let first = self.emit(key, parts, &halves[0], word)?;
                let second = self.emit(key, parts, &halves[1], word)?;
                return Run::merged(graph, self.optimizer, [&first, &second]);
            }
            RunTree::Owner(part) => &parts[*part..=*part],
            RunTree::Sort(span) => &parts[span.clone()],
        };
        let start = span[0].rows.start;
        let rows = span[span.len() - 1].rows.end - start;
        let word = Vec::from_iter(word.iter().map(|&bit| graph.slice(bit, start, rows)));
        let Some(own) = self.sorting_order(key, &span[0]).filter(|_| span.len() == 1) else {
            return Ok(Run::by_sorting(graph, self.optimizer, word, rows));
        };
        let mut order = own.permutation(graph);
        if own.definition.form == OrderForm::Markers {
            let markers = own.length - rows;
            let ones = graph.concat(&[(graph.num(0), markers), (graph.num(1), rows)]);
            let ranks = graph.route(order, Route::Sweep, Keep::Span { start: markers, count: rows }, ones);
            order = graph.place(graph.subtract(ranks, graph.num(1)), rows);
        }
        Ok(Run { rows, order: Some(order), word })
    }
}
