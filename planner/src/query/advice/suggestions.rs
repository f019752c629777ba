//! Guesses the constraints that a query's columns might have. No guess contradicts a key or a row count.

use orq_catalog::{Column, Encoding, ForeignKey, Index, MICROS_PER_DAY, Schema, SqlType, parse_date};
use orq_meter::spend;
use orq_policy::ColumnRef;

use super::usage::{ColumnUse, Usage};
use crate::context::{TableRead, TableSize};

/// The guesses at a column's true domain, from the narrowest on.
const GUESSED_HIGHS: [i128; 3] = [1_000_000, 1_000_000_000, 1_000_000_000_000];
const GUESSED_YEARS: [(u32, u32); 3] = [(1950, 2049), (1900, 2099), (1700, 2299)];
const GUESSED_TEXTS: usize = 32;
/// Nobody would write a longer list into a `CHECK`.
const MAX_GUESSED_TEXTS: usize = 256;

pub enum Constraint {
    Key,
    Index,
    /// The key, and the columns that refer to it, lie from 1 to this.
    DenseKey(i128),
    NotNull,
    Domain(Encoding),
}

/// A constraint that a column might have.
pub struct Suggestion {
    pub column: ColumnRef,
    pub constraint: Constraint,
    pub sql: String,
}

/// The public facts about the tables.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    pub schema: &'a Schema,
    pub sizes: &'a [TableSize],
}

struct GuessedDomain {
    encoding: Encoding,
    /// What follows the column's name in the `CHECK`.
    condition: String,
}

impl<'a> Tables<'a> {
    /// A column may get several domains, from the narrowest on.
    pub fn suggestions(self, reads: &[TableRead], usage: &Usage) -> Vec<Suggestion> {
        let mut suggestions = Vec::new();
        for read in reads {
            for &place in &read.columns {
                let column = ColumnRef { table: read.table, column: place };
                let constraints = self.constraints(column, &usage.column(column));
                suggestions.extend(constraints.into_iter().map(|(constraint, sql)| Suggestion {
                    column,
                    constraint,
                    sql,
                }));
            }
        }
        suggestions
    }

    fn constraints(self, column: ColumnRef, used: &ColumnUse) -> Vec<(Constraint, String)> {
        let table = &self.schema.tables[column.table];
        let Column { name, ty, encoding, nullable, .. } = self.definition(column);
        let mut constraints = Vec::new();
        if self.may_be_key(column, used) {
            constraints.push((Constraint::Key, format!("UNIQUE ({name})")));
        }
        let is_ordered = self.schema.ordered_columns(column.table).iter().any(|order| order[0] == column.column);
        if used.is_joined && !is_ordered {
            constraints.push((Constraint::Index, format!("CREATE INDEX ON {} ({name})", table.name)));
        }
        if *nullable && !used.is_tested_for_null {
            constraints.push((Constraint::NotNull, format!("NOT NULL for {name}")));
        }
        // A guess could contradict a `CHECK` that the column has.
        if self.is_bounded(column) || table.checks.iter().any(|check| check.columns.contains(&column.column)) {
            return constraints;
        }
        let related = self.related(column, used);
        let holds_related = |guess: &Encoding| related.iter().all(|&other| self.holds(guess, *ty, other));
        let high = 2 * self.sizes[column.table].rows.max(1) as i128;
        let is_whole = matches!(ty, SqlType::Integer | SqlType::BigInt);
        if used.is_joined && is_whole && self.is_key(column) && holds_related(&Encoding::Range { low: 1, high }) {
            constraints.push((Constraint::DenseKey(high), format!("CHECK ({name} BETWEEN 1 AND {high})")));
        }
        for guess in guessed_ranges(*ty).into_iter().chain(self.guessed_list(column, used, &related)) {
            if guess.encoding.width() < encoding.width() && holds_related(&guess.encoding) {
                constraints.push((Constraint::Domain(guess.encoding), format!("CHECK ({name} {})", guess.condition)));
            }
        }
        constraints
    }

    pub fn definition(self, column: ColumnRef) -> &'a Column {
        &self.schema.tables[column.table].columns[column.column]
    }

    fn is_key(self, column: ColumnRef) -> bool {
        self.schema.tables[column.table].keys.contains(&vec![column.column])
    }

    fn is_bounded(self, column: ColumnRef) -> bool {
        let definition = self.definition(column);
        definition.encoding != Encoding::of_type(definition.ty)
    }

    /// Whether the column is joined on, and nothing shows that its values repeat.
    fn may_be_key(self, column: ColumnRef, used: &ColumnUse) -> bool {
        let table = &self.schema.tables[column.table];
        let rows = self.sizes[column.table].rows;
        let is_reference = table.foreign_keys.iter().any(|key| key.columns.contains(&column.column));
        let is_in_a_key = table.keys.iter().any(|key| key.contains(&column.column));
        let has_enough_values = |other: ColumnRef| {
            capacity(&self.definition(other).encoding) >= rows as u128
                && (!self.is_key(other) || self.sizes[other.table].rows >= rows)
        };
        let is_joined = !used.partners.is_empty() && !used.partners.contains(&column);
        is_joined
            && !(is_reference || is_in_a_key || used.repeats)
            && used.partners.iter().copied().chain([column]).all(has_enough_values)
    }

    /// Returns the column and those whose values it may have, since it refers to them or is joined with them.
    fn related(self, column: ColumnRef, used: &ColumnUse) -> Vec<ColumnRef> {
        let mut related = Vec::from_iter(used.partners.iter().copied().chain([column]));
        for key in &self.schema.tables[column.table].foreign_keys {
            if let Some(position) = key.columns.iter().position(|&place| place == column.column) {
                related.push(ColumnRef { table: key.table, column: key.referred[position] });
            }
        }
        related
    }

    /// Whether a domain of the type has room for the values that a column is known to have.
    fn holds(self, guess: &Encoding, ty: SqlType, column: ColumnRef) -> bool {
        let definition = self.definition(column);
        // A table that the query does not read has no size here, so nothing tells how many values it has.
        if self.sizes[column.table].rows == 0 && !self.is_bounded(column) {
            return false;
        }
        let declared = match &definition.encoding {
            _ if !self.is_bounded(column) || definition.ty.scale() != ty.scale() => Vec::new(),
            Encoding::Range { low, high } => vec![*low, *high],
            Encoding::Numbers(list) => list.clone(),
            _ => Vec::new(),
        };
        let is_inside = |units: &i128| matches!(guess, Encoding::Range { low, high } if (low..=high).contains(&units));
        declared.iter().all(is_inside) && capacity(guess) >= self.least_values(column)
    }

    /// Returns how many values the column needs for its table's keys to tell all rows apart.
    fn least_values(self, column: ColumnRef) -> u128 {
        let table = &self.schema.tables[column.table];
        let rows = self.sizes[column.table].rows as u128;
        let needed = |key: &Vec<usize>| {
            let others = key.iter().filter(|&&place| place != column.column);
            rows.div_ceil(others.map(|&place| capacity(&table.columns[place].encoding)).fold(1, u128::saturating_mul))
        };
        table.keys.iter().filter(|key| key.contains(&column.column)).map(needed).max().unwrap_or(0)
    }

    /// Guesses a list for a text that is used as a label. A list without the query's own texts would make its
    /// conditions constant, and look better than it is.
    fn guessed_list(self, column: ColumnRef, used: &ColumnUse, related: &[ColumnRef]) -> Option<GuessedDomain> {
        let is_short = self.sizes[column.table].rows <= GUESSED_TEXTS;
        let is_label = !used.is_inspected && (used.is_category || !used.texts.is_empty() || is_short);
        if !is_label || !matches!(self.definition(column).ty, SqlType::Text { .. }) {
            return None;
        }
        let mut texts = used.texts.clone();
        for &other in related {
            if let Encoding::Texts(list) = &self.definition(other).encoding {
                texts.extend(list.iter().cloned());
            }
        }
        let count = GUESSED_TEXTS.min(self.sizes[column.table].rows).max(texts.len() + 1);
        if count > MAX_GUESSED_TEXTS {
            return None;
        }
        let mut fillers = (0usize..).map(|index| index.to_string());
        while texts.len() < count {
            texts.extend(fillers.next());
        }
        spend(texts.iter().map(|text| 10 + text.len() / 16).sum());
        let condition = format!("IN (...a list of {count} values)");
        Some(GuessedDomain { encoding: Encoding::Texts(texts.into_iter().collect()), condition })
    }
}

/// Returns how many values an encoding has, or more.
fn capacity(encoding: &Encoding) -> u128 {
    let count = match encoding {
        Encoding::Range { low, high } => high.abs_diff(*low).saturating_add(1),
        Encoding::Numbers(list) => list.len() as u128,
        Encoding::Texts(list) => list.len() as u128,
        Encoding::Text { max_bytes } => 256u128.saturating_pow(*max_bytes),
    };
    count.max(1)
}

fn guessed_ranges(ty: SqlType) -> Vec<GuessedDomain> {
    let years = |(first, last): (u32, u32), units_per_day: i128| {
        let first = format!("{first}-01-01");
        let last = format!("{last}-12-31");
        let low = i128::from(parse_date(&first)?) * units_per_day;
        let high = i128::from(parse_date(&last)?) * units_per_day;
        Some(GuessedDomain {
            encoding: Encoding::Range { low, high },
            condition: format!("BETWEEN '{first}' AND '{last}'"),
        })
    };
    let numbers = |low: i128, high: i128| {
        let unit = 10i128.checked_pow(ty.scale())?;
        let (_, most) = ty.unit_range()?;
        let high_units = high.checked_mul(unit).filter(|units| *units <= most)?;
        let encoding = Encoding::Range { low: low * unit, high: high_units };
        Some(GuessedDomain { encoding, condition: format!("BETWEEN {low} AND {high}") })
    };
    match ty {
        SqlType::Date => GUESSED_YEARS.into_iter().filter_map(|span| years(span, 1)).collect(),
        SqlType::Timestamp => GUESSED_YEARS.into_iter().filter_map(|span| years(span, MICROS_PER_DAY.into())).collect(),
        _ if ty.is_numeric() => {
            GUESSED_HIGHS.into_iter().flat_map(|high| [numbers(0, high), numbers(-high, high)]).flatten().collect()
        }
        _ => Vec::new(),
    }
}

impl Suggestion {
    pub fn narrows_values(&self) -> bool {
        matches!(self.constraint, Constraint::DenseKey(_) | Constraint::Domain(_))
    }

    /// The stored bits of the column. `NOT NULL` saves next to none of them.
    pub fn bits_at_stake(&self, tables: Tables<'_>) -> usize {
        if matches!(self.constraint, Constraint::NotNull) {
            return 0;
        }
        tables.sizes[self.column.table].rows * tables.definition(self.column).encoding.width()
    }

    pub fn applied(&self, schema: &Schema) -> Schema {
        let ColumnRef { table: own_table, column } = self.column;
        let mut schema = schema.clone();
        let table = &mut schema.tables[own_table];
        match &self.constraint {
            Constraint::Key => table.keys.push(vec![column]),
            Constraint::Index => {
                schema.indexes.push(Index {
                    name: String::new(),
                    table: own_table,
                    columns: vec![column],
                    unique: false,
                });
            }
            Constraint::DenseKey(high) => {
                let encoding = Encoding::Range { low: 1, high: *high };
                table.columns[column].encoding = encoding.clone();
                for other in &mut schema.tables {
                    let refers = |key: &&ForeignKey| key.table == own_table && key.referred == [column];
                    for key in other.foreign_keys.iter().filter(refers) {
                        other.columns[key.columns[0]].encoding = encoding.clone();
                    }
                }
            }
            Constraint::NotNull => table.columns[column].nullable = false,
            Constraint::Domain(encoding) => table.columns[column].encoding = encoding.clone(),
        }
        schema
    }
}
