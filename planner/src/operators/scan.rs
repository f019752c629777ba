//! Where rows come from: owners' tables, the tables of earlier stages, and `VALUES`.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::{Encoding, Schema, Table};
use orq_circuit::{Bit, Graph, Input, InputVector, Num, Op, Text, Vector};

use super::dependencies::KeyDomain;
use super::derived_table::DerivedTable;
use super::encoding::stored_data;
use super::recode::{has_same_numbers, recoded};
use super::relation::Relation;
use super::scanned_rows::ScannedRows;
use crate::context::{Context, EarlierCodes, PartLabel, TableSize};
use crate::logical::{ColumnId, Constant, Names, PartFilter, Plan};
use crate::rewrite::{Rule, Rules};
use crate::value::{Column, Data, Number, Origin};

pub struct Scanner<'a> {
    graph: &'a Graph,
    rules: &'a Rules,
    pub schema: &'a Schema,
    pub sizes: &'a [TableSize],
    labels: &'a [Vec<PartLabel>],
    earlier_codes: &'a [Vec<EarlierCodes>],
    /// The schema's last tables, which earlier stages of the query have made.
    derived: &'a [DerivedTable],
    scanned: BTreeSet<usize>,
    /// The rows of the largest table that the plan reads, early or late.
    pub largest_table: usize,
    /// In these tables, the rows that are marked repeat a key, and are read as dummies.
    pub repeats: BTreeMap<usize, Bit>,
}

impl<'a> Scanner<'a> {
    pub fn new(
        graph: &'a Graph,
        rules: &'a Rules,
        schema: &'a Schema,
        context: &Context<'a>,
        derived: &'a [DerivedTable],
    ) -> Scanner<'a> {
        Scanner {
            graph,
            rules,
            schema,
            sizes: context.tables,
            labels: context.labels,
            earlier_codes: context.earlier_codes,
            derived,
            scanned: BTreeSet::new(),
            largest_table: 0,
            repeats: BTreeMap::new(),
        }
    }

    /// The rows of a table. Each of the `columns` comes with its place in the table.
    pub fn scan(&mut self, names: &mut Names, table: usize, columns: &[(ColumnId, usize)]) -> Relation {
        self.scan_parts(names, table, columns, &PartFilter::ALL)
    }

    /// Gives the rows of those parts of a table that pass the filter.
    pub fn scan_parts(
        &mut self,
        names: &mut Names,
        table: usize,
        columns: &[(ColumnId, usize)],
        filter: &PartFilter,
    ) -> Relation {
        self.share_with_earlier_scans(table);
        let graph = self.graph;
        let size = self.sizes[table];
        let scanned = ScannedRows::passing(graph, size.rows, self.labels_of(table), filter);
        let rows = scanned.count();
        let mut relation = Relation::new(names, rows);
        if size.padded {
            relation.valid = scanned.of(graph, stored_valid(graph, table, size));
        }
        relation.valid = graph.and(relation.valid, scanned.wanted);
        // The analyst would see which of its own rows were dropped for another owner's key.
        if let Some(&repeats) = self.repeats.get(&table).filter(|_| !filter.is_own) {
            relation.valid = graph.and_not(relation.valid, scanned.of(graph, repeats));
        }
        for &(id, place) in columns {
            relation.add(id, Column { distinct: rows, ..self.scanned_column(table, place, &scanned) });
        }
        self.add_keys(names, &mut relation, table, columns, filter);
        let first_derived = self.schema.tables.len() - self.derived.len();
        if let Some(index) = table.checked_sub(first_derived) {
            let derived = &self.derived[index];
            if !derived.all_valid {
                relation.valid = self.stored_column(table, 0).is_true(self.graph);
            }
            derived.restore(self.graph, &mut relation, columns);
        }
        for column in relation.columns.values_mut() {
            column.origin = Origin::at(column, rows);
        }
        relation
    }

    /// The rows of the largest table that the plan reads.
    pub fn largest_table_of(&self, plan: &Plan) -> usize {
        plan.tables().into_iter().map(|table| self.sizes[table].rows).max().unwrap_or(0)
    }

    /// The rule `common-subplans`: whatever two parts of a query compute alike is computed once.
    ///
    /// The graph keeps one copy of each node, so a view or a subquery that is lowered twice costs nothing the second
    /// time, and neither does the shared start of two different subplans. The rule is sound because a node is a function
    /// of its arguments. A repeated subplan starts at a scan, so that is where it is turned off.
    fn share_with_earlier_scans(&mut self, table: usize) {
        let is_repeated = !self.scanned.insert(table);
        if is_repeated && !self.rules.fire(Rule::CommonSubplans) {
            self.graph.stop_sharing();
        }
    }

    fn add_keys(
        &self,
        names: &mut Names,
        relation: &mut Relation,
        table: usize,
        columns: &[(ColumnId, usize)],
        filter: &PartFilter,
    ) {
        let definition = &self.schema.tables[table];
        for key in &filter.keys_of(definition) {
            let mut ids = Vec::new();
            let mut nullable = Vec::new();
            for &place in key {
                let id = match columns.iter().find(|(_, read)| *read == place) {
                    Some((id, _)) => *id,
                    None => names.fresh("key"),
                };
                let column = &definition.columns[place];
                ids.push(id);
                if column.nullable {
                    nullable.push(id);
                }
                let size = values_of_width(column.encoding.width());
                relation.dependencies.domains.push(KeyDomain { column: id, size });
            }
            relation.dependencies.add_key(ids, nullable);
        }
    }

    fn labels_of(&self, table: usize) -> &'a [PartLabel] {
        self.labels.get(table).map_or(&[], Vec::as_slice)
    }

    pub fn stored_column(&self, table: usize, place: usize) -> Column {
        self.scanned_column(table, place, &ScannedRows::all(self.sizes[table].rows, self.labels_of(table)))
    }

    fn scanned_column(&self, table: usize, place: usize, scanned: &ScannedRows<'_>) -> Column {
        let graph = self.graph;
        if self.schema.tables[table].is_owner(place) {
            return scanned.owners(graph);
        }
        let rows = self.sizes[table].rows;
        let definition = &self.schema.tables[table].columns[place];
        let column = place as u32;
        let input = |part| Input { table: table as u32, part };
        let mut planes = stored_planes(graph, &self.schema.tables[table], table, place, rows);
        let earlier =
            Vec::from_iter(self.earlier_codes.get(table).into_iter().flatten().filter(|run| run.place == place));
        if !earlier.is_empty() {
            planes = recoded(graph, definition, &planes, rows, &earlier);
        }
        let mut data =
            stored_data(graph, definition, planes.into_iter().map(|plane| scanned.of(graph, plane)).collect());
        if let Data::Number(number) = &mut data
            && definition.has_arithmetic_form()
            && earlier.iter().all(|run| has_same_numbers(definition, run))
            && self.rules.fire(Rule::DualSharing)
        {
            let shares = graph.input_num(input(InputVector::Number { column }), rows);
            *number = with_arithmetic_shares(graph, number.clone(), scanned.of(graph, shares));
        }
        Column::new(data, scanned.of(graph, stored_nulls(graph, &self.schema.tables[table], table, place, rows)))
    }

    /// Whether the word has all the planes of a key that is never NULL, as its owners shared them, in a table without
    /// padding. Such a word is unique among all rows, valid or not.
    pub fn is_stored_key(&self, word: &[Bit]) -> bool {
        let nodes = self.graph.nodes();
        let mut inputs = BTreeSet::new();
        let mut first_table = None;
        for bit in word {
            if let Op::Input(input) = nodes.get(bit.id()).op {
                first_table.get_or_insert(input.table);
                inputs.insert(input);
            }
        }
        let Some(table) = first_table else { return false };
        let definition = &self.schema.tables[table as usize];
        let has_column = |&place: &usize| {
            let column = &definition.columns[place];
            let plane = |bit| Input { table, part: InputVector::Plane { column: place as u32, bit: bit as u32 } };
            !column.nullable && (0..column.encoding.width()).all(|bit| inputs.contains(&plane(bit)))
        };
        let has_dummies = self.sizes[table as usize].padded || self.repeats.contains_key(&(table as usize));
        !has_dummies && definition.keys.iter().any(|key| key.iter().all(has_column))
    }
}

/// The planes of a column's codes, as its owners shared them.
fn stored_planes(graph: &Graph, definition: &Table, table: usize, place: usize, rows: usize) -> Vec<Bit> {
    let input = |bit| Input { table: table as u32, part: InputVector::Plane { column: place as u32, bit } };
    (0..definition.columns[place].encoding.width() as u32).map(|bit| graph.input_bit(input(bit), rows)).collect()
}

/// The same planes from the least significant up, which for text is from its last byte.
pub fn stored_word(graph: &Graph, definition: &Table, table: usize, place: usize, rows: usize) -> Vec<Bit> {
    let planes = stored_planes(graph, definition, table, place, rows);
    if matches!(definition.columns[place].encoding, Encoding::Text { .. }) {
        Text::from_planes(&planes).key()
    } else {
        planes
    }
}

pub fn stored_nulls(graph: &Graph, definition: &Table, table: usize, place: usize, rows: usize) -> Bit {
    let input = Input { table: table as u32, part: InputVector::Null { column: place as u32 } };
    if definition.columns[place].nullable { graph.input_bit(input, rows) } else { Bit::ZERO }
}

/// The rows that are no dummies.
pub fn stored_valid(graph: &Graph, table: usize, size: TableSize) -> Bit {
    if size.padded {
        graph.input_bit(Input { table: table as u32, part: InputVector::Valid }, size.rows)
    } else {
        Bit::ONE
    }
}

/// The rule `dual-sharing`: sums and products start from the arithmetic shares that owners send beside the bits, and so
/// need no conversion.
///
/// The rule is sound because both forms hold the same value, modulo the input's ring. A reader that needs a wider ring
/// converts the bits after all.
fn with_arithmetic_shares(graph: &Graph, number: Number, shares: Num) -> Number {
    let num = graph.widen(shares, number.num(graph));
    number.with_num(num)
}

/// How many values a word of this many bits can take, as far as a `usize` counts.
pub fn values_of_width(bits: usize) -> usize {
    1usize.checked_shl(bits as u32).unwrap_or(usize::MAX)
}

/// Whether all rows are valid, but for an owner's padding. A sort of such rows serves queries with other filters too.
pub fn is_unfiltered(graph: &Graph, relation: &Relation) -> bool {
    let valid = graph.nodes().get(relation.valid.id()).op;
    relation.valid == Bit::ONE || matches!(valid, Op::Input(Input { part: InputVector::Valid, .. }))
}

pub fn values(graph: &Graph, names: &mut Names, columns: &[ColumnId], rows: &[Vec<Constant>]) -> Relation {
    let mut relation = Relation::new(names, rows.len());
    for (index, &id) in columns.iter().enumerate() {
        let constants: Vec<Constant> = rows.iter().map(|row| row[index].clone()).collect();
        let column = Column::by_case(&constants, &|values| graph.public(values.iter().copied()));
        if column.null == Bit::ZERO && matches!(column.data, Data::Coded(..)) && column.domain() == rows.len() {
            relation.dependencies.add_key(vec![id], Vec::new());
        }
        relation.add(id, column);
    }
    relation
}
