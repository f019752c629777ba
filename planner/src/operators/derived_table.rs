//! A table that one stage of a query makes and a later one reads, with what stays known of it.

use num_bigint::BigInt;
use orq_catalog::{Encoding, SqlError, SqlType, Table};
use orq_circuit::{Bit, Graph};

use super::dependencies::Dependencies;
use super::relation::Relation;
use crate::logical::{ColumnId, ColumnSet, Constant, Names};
use crate::value::{Column, Data, Number, Range};

#[derive(Clone, Debug)]
pub struct DerivedTable {
    /// The first column says which rows are valid.
    pub definition: Table,
    /// At most this many rows are valid.
    pub bound: usize,
    pub all_valid: bool,
    /// Whether owners share it, and so can send its numbers in a ring too.
    pub from_owners: bool,
    dependencies: Option<Dependencies>,
    /// These describe the columns after the first.
    columns: Vec<ColumnFacts>,
}

/// What is known of a column beyond its definition.
#[derive(Clone, Debug)]
struct ColumnFacts {
    id: ColumnId,
    is_always_null: bool,
    /// Whether the table holds the prefix sums of the values.
    holds_prefix_sums: bool,
    distinct: usize,
    terms: Option<Range>,
    total: Option<Range>,
}

impl DerivedTable {
    /// The table that holds these columns of the relation.
    pub(super) fn of(graph: &Graph, names: &Names, relation: &Relation, ids: &[ColumnId]) -> Result<Self, SqlError> {
        let mut definitions = vec![define_column(graph, "valid".to_owned(), &Column::boolean(relation.valid))?];
        let mut columns = Vec::new();
        for &id in ids {
            let column = &relation.columns[&id];
            definitions.push(define_column(graph, names.describe(&id.into()), column)?);
            let number = if let Data::Number(number) = &column.data { Some(number) } else { None };
            columns.push(ColumnFacts {
                id,
                is_always_null: matches!(column.data, Data::Absent),
                holds_prefix_sums: false,
                distinct: column.distinct,
                terms: number.and_then(|number| number.terms.clone()),
                total: number.and_then(|number| number.total.clone()),
            });
        }
        Ok(DerivedTable {
            definition: unnamed_table(definitions),
            bound: if relation.valid == Bit::ZERO { 0 } else { relation.bound.min(relation.rows) },
            all_valid: relation.valid == Bit::ONE,
            from_owners: true,
            dependencies: Some(relation.dependencies.clone()),
            columns,
        })
    }

    /// The pairs of rows of two tables that agree in their `keys`.
    pub fn joined(sides: [&DerivedTable; 2], keys: [&[ColumnId]; 2], names: &mut Names) -> DerivedTable {
        let [left, right] = sides;
        let mut joined =
            DerivedTable { all_valid: false, bound: left.bound.saturating_mul(right.bound), ..left.clone() };
        joined.definition.columns.extend_from_slice(&right.definition.columns[1..]);
        joined.columns.extend_from_slice(&right.columns);
        // A row may now be there several times.
        for column in &mut joined.columns {
            column.total = None;
        }
        let mut dependencies = Dependencies::new(names.fresh("row"));
        for side in sides.iter().filter_map(|side| side.dependencies.as_ref()) {
            dependencies.absorb(side);
        }
        for (&a, &b) in keys[0].iter().zip(keys[1]) {
            dependencies.add_equal(a, b);
        }
        if let Some(left) = &left.dependencies
            && let Some(right) = &right.dependencies
        {
            dependencies.add_key(vec![left.row, right.row], Vec::new());
        }
        joined.dependencies = Some(dependencies);
        joined
    }

    /// The ids of the columns after the first.
    pub(super) fn ids(&self) -> impl Iterator<Item = ColumnId> + '_ {
        self.columns.iter().map(|column| column.id)
    }

    pub(super) fn hold_prefix_sums(&mut self, ids: &ColumnSet) {
        for column in &mut self.columns {
            column.holds_prefix_sums = ids.contains(&column.id);
        }
    }

    /// Where several owners have each aggregated alone, a key of one part is no key of all.
    pub fn forget_keys(&mut self) {
        self.dependencies = None;
    }

    /// Whether every column has a type, which one that is always NULL has not.
    pub fn is_typed(&self) -> bool {
        self.columns.iter().all(|column| !column.is_always_null)
    }

    /// Whether no two valid rows agree in `keys`, where none of those is NULL.
    pub fn is_unique(&self, keys: &[ColumnId]) -> bool {
        let is_key = |known: &Dependencies| known.closure(keys, &|id| keys.contains(&id)).contains(&known.row);
        self.bound <= 1 || self.dependencies.as_ref().is_some_and(is_key)
    }

    /// Gives a scan of this table back what was known of its rows. The `columns` come with their places.
    pub(super) fn restore(&self, graph: &Graph, scan: &mut Relation, columns: &[(ColumnId, usize)]) {
        if let Some(dependencies) = &self.dependencies {
            scan.dependencies = dependencies.clone();
        }
        for &(id, place) in columns {
            let facts = &self.columns[place - 1];
            let mut column = scan.columns[&id].clone();
            if let Data::Number(number) = &mut column.data {
                if !self.from_owners {
                    *number = Number::from_int(number.int(graph), number.scale);
                }
                if facts.holds_prefix_sums {
                    let sums = number.num(graph);
                    let own = graph.subtract(sums, graph.delay(sums, 1, scan.rows));
                    *number = Number::from_num(graph, own, number.range(), number.scale);
                }
                number.terms = facts.terms.clone();
                number.total = facts.total.clone();
            }
            column.distinct = column.distinct.min(facts.distinct);
            scan.add(id, if facts.is_always_null { Column::NULL } else { column });
        }
    }
}

/// A table of these columns, with no name and no constraints.
pub fn unnamed_table(columns: Vec<orq_catalog::Column>) -> Table {
    Table {
        name: String::new(),
        columns,
        keys: Vec::new(),
        checks: Vec::new(),
        foreign_keys: Vec::new(),
        inserters: Default::default(),
        owner_column: None,
        partition_column: None,
    }
}

/// The definition of a stored column that can hold this column's values.
pub(super) fn define_column(graph: &Graph, name: String, column: &Column) -> Result<orq_catalog::Column, SqlError> {
    let narrow = |units: &BigInt| {
        i128::try_from(units).map_err(|_| SqlError::limit(format!("{name} is too wide to pass between stages")))
    };
    let numeric = SqlType::Numeric { scale: column.scale() };
    let (ty, encoding) = match &column.data {
        Data::Absent | Data::Boolean(_) => (SqlType::Boolean, Encoding::Range { low: 0, high: 1 }),
        Data::Number(number) => (numeric, Encoding::Range { low: narrow(&number.low)?, high: narrow(&number.high)? }),
        Data::Coded(entries, _) => {
            let mut numbers = Vec::new();
            let mut texts = Vec::new();
            for entry in entries.iter() {
                match entry {
                    Constant::Number(units, _) => numbers.push(narrow(units)?),
                    Constant::Text(text) => texts.push(text.clone()),
                    Constant::Null | Constant::Boolean(_) => {}
                }
            }
            match texts.iter().map(String::len).max() {
                Some(bytes) => (SqlType::Text { max_bytes: bytes as u32 }, Encoding::Texts(texts)),
                None => (numeric, Encoding::Numbers(numbers)),
            }
        }
        Data::Text(_) | Data::Ranked(..) => {
            let max_bytes = column.text(graph).max_bytes() as u32;
            (SqlType::Text { max_bytes }, Encoding::Text { max_bytes })
        }
    };
    Ok(orq_catalog::Column { name, ty, nullable: column.null != Bit::ZERO, encoding })
}
