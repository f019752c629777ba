//! Finds which constraint would save most, by planning the query again with each.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use orq_catalog::{Encoding, ForeignKey, Index, MICROS_PER_DAY, Schema, SqlType};
use orq_error::escape_controls;
use orq_meter::spend;

use super::prepare::Prepared;
use crate::context::{PlanningInputs, TableSize};
use crate::explain::{Explanation, labels};
use crate::physical::{Operator, PhysicalPlan};
use crate::plan::Plan;
use crate::units;

/// Planning again stops after about this many nodes in all.
const NODE_BUDGET: usize = 1_500_000;
/// It also stops after searching about this many sets of tables for a join order.
const SEARCH_BUDGET: usize = 1 << 13;
const MAX_SUGGESTIONS_TRIED: usize = 40;
const MAX_SUGGESTIONS_TOLD: usize = 3;
/// A smaller part of the bytes is not worth telling.
const MIN_SAVING: f64 = 0.05;
/// All pairs that cost fewer bytes than this are the best join anyway.
const MANY_PAIRS_BYTES: f64 = 1e5;

/// The guesses at a column's true domain.
const GUESSED_HIGH: i128 = 1_000_000;
const GUESSED_TEXTS: usize = 32;
/// The guessed days are those from 1950-01-01 to 2049-12-31.
const GUESSED_FIRST_DAY: i128 = -7305;
const GUESSED_LAST_DAY: i128 = 29219;
/// Nobody would write a longer list into a `CHECK`.
const MAX_GUESSED_TEXTS: usize = 256;

enum Constraint {
    Key,
    Index,
    /// The key, and the columns that refer to it, lie from 1 to this.
    DenseKey(i128),
    NotNull,
    Domain(Encoding),
}

/// A constraint that a column might have.
struct Suggestion {
    table: usize,
    column: usize,
    constraint: Constraint,
    sql: String,
}

/// `bytes_under` plans the query on another schema, and gives the predicted bytes.
pub(super) fn advice(
    plan: &Plan,
    prepared: &Prepared,
    inputs: &PlanningInputs,
    bytes_under: &dyn Fn(Schema) -> Option<f64>,
) -> Vec<String> {
    let schema = &*prepared.schema;
    let explanation = &plan.explanation;
    let sizes = &inputs.sizes;
    let mut suggestions = suggestions(prepared, inputs, &explanation.plan);
    // When not all can be tried, keys and indexes come first and then the largest columns.
    suggestions.sort_by_key(|suggestion| {
        let is_key = matches!(suggestion.constraint, Constraint::Key | Constraint::Index | Constraint::DenseKey(_));
        (!is_key, Reverse(suggestion.bits_at_stake(schema, sizes)))
    });
    let scans = explanation.plan.operators.iter().filter(|operator| operator.inputs.is_empty()).count();
    let searches = 2 + SEARCH_BUDGET.unbounded_shr(scans as u32);
    suggestions.truncate((NODE_BUDGET / plan.program.nodes.count()).min(searches).min(MAX_SUGGESTIONS_TRIED));

    let mut lines = costly_pairings(explanation);
    let mut now = explanation.bytes().max(1.0);
    let unordered = tables_lacking_orders(prepared, inputs);
    if !unordered.is_empty()
        && let Some(Some(bytes)) = orq_meter::optional(|| bytes_under(schema.clone()))
    {
        if 1.0 - bytes / now >= MIN_SAVING {
            let saving = units::percent(1.0 - bytes / now);
            let line = format!(
                "uploading {} again, with the owners' orders, would save {saving} of the bytes",
                unordered.join(", ")
            );
            lines.push(escape_controls(&line).into_owned());
        }
        now = bytes.max(1.0);
    }
    let mut savings = Vec::new();
    for suggestion in suggestions {
        let Some(Some(bytes)) = orq_meter::optional(|| bytes_under(suggestion.applied(schema))) else { continue };
        let saving = 1.0 - bytes / now;
        if saving >= MIN_SAVING {
            savings.push((saving, suggestion));
        }
    }
    savings.sort_by(|(a, _), (b, _)| b.total_cmp(a));

    for (saving, suggestion) in savings.into_iter().take(MAX_SUGGESTIONS_TOLD) {
        let table = &schema.tables[suggestion.table].name;
        let saving = units::percent(saving);
        let sql = suggestion.sql;
        let line = match suggestion.constraint {
            Constraint::Index => format!("{sql} would save {saving} of the bytes"),
            Constraint::DenseKey(_) => {
                format!("{sql} on {table} and what refers to it, if it holds, would save {saving} of the bytes")
            }
            _ => format!("{sql} on {table}, if it holds, would save {saving} of the bytes"),
        };
        lines.push(escape_controls(&line).into_owned());
    }
    lines
}

/// A line for each join that found no better algorithm than forming many pairs.
fn costly_pairings(explanation: &Explanation) -> Vec<String> {
    let mut lines = Vec::new();
    for (place, operator) in explanation.plan.operators.iter().enumerate() {
        if operator.forms_all_pairs() && explanation.figures(place).predicted.bytes > MANY_PAIRS_BYTES {
            let detail = labels::detail(&operator.kind);
            let on = if detail.is_empty() { "with no condition".to_owned() } else { format!("on {detail}") };
            let share = units::percent(explanation.share(place));
            lines.push(format!(
                "the join {on} forms all pairs ({share} of the bytes): declare a key on one side, or join on an \
                 equality and SET max_join_rows"
            ));
        }
    }
    lines
}

/// Names the tables that were uploaded before the schema, or the release, asked for some order.
fn tables_lacking_orders<'a>(prepared: &'a Prepared, inputs: &PlanningInputs) -> Vec<&'a str> {
    let mut names = Vec::new();
    for table in prepared.reads.iter().map(|read| read.table) {
        if inputs.parts[table]
            .parts
            .iter()
            .any(|part| part.orders.len() < prepared.schema.orders(table, part.rows).len())
        {
            names.push(prepared.schema.tables[table].name.as_str());
        }
    }
    names
}

fn suggestions(prepared: &Prepared, inputs: &PlanningInputs, plan: &PhysicalPlan) -> Vec<Suggestion> {
    let predicates = plan.operators.iter().filter_map(Operator::join_predicate);
    let joined = BTreeSet::from_iter(predicates.flat_map(|predicate| &predicate.equated_columns));
    let texts = guessed_texts(&prepared.query.text());
    let mut suggestions = Vec::new();
    for read in &prepared.reads {
        let table = &prepared.schema.tables[read.table];
        for &place in &read.columns {
            let column = &table.columns[place];
            let name = &column.name;
            let mut suggest =
                |constraint, sql| suggestions.push(Suggestion { table: read.table, column: place, constraint, sql });
            let is_reference = table.foreign_keys.iter().any(|key| key.columns.contains(&place));
            let is_in_a_key = table.keys.iter().any(|key| key.contains(&place));
            if joined.contains(name) && !is_reference && !is_in_a_key {
                suggest(Constraint::Key, format!("UNIQUE ({name})"));
            }
            let is_ordered = prepared.schema.ordered_columns(read.table).iter().any(|columns| columns[0] == place);
            if joined.contains(name) && !is_ordered {
                suggest(Constraint::Index, format!("CREATE INDEX ON {} ({name})", table.name));
            }
            let is_whole = matches!(column.ty, SqlType::Integer | SqlType::BigInt);
            let is_unbounded = column.encoding == Encoding::of_type(column.ty);
            let is_dense_key = joined.contains(name) && table.keys.contains(&vec![place]) && is_whole && is_unbounded;
            if is_dense_key {
                let high = (2 * inputs.sizes[read.table].rows.max(1)) as i128;
                suggest(Constraint::DenseKey(high), format!("CHECK ({name} BETWEEN 1 AND {high})"));
            }
            if column.nullable {
                suggest(Constraint::NotNull, format!("NOT NULL for {name}"));
            }
            if let Some(guess) = guessed_domain(column.ty, texts.as_deref())
                && guess.encoding.width() < column.encoding.width()
                && is_unbounded
                && !is_dense_key
            {
                suggest(Constraint::Domain(guess.encoding), format!("CHECK ({name} {})", guess.condition));
            }
        }
    }
    suggestions
}

/// A list without the query's own texts would make its conditions constant, and look better than it is.
fn guessed_texts(sql: &str) -> Option<Vec<String>> {
    let mut texts: BTreeSet<String> = sql.split('\'').skip(1).step_by(2).map(str::to_owned).collect();
    if sql.contains("LIKE") || texts.len() > MAX_GUESSED_TEXTS {
        return None;
    }
    texts.extend((texts.len()..GUESSED_TEXTS).map(|index| index.to_string()));
    Some(texts.into_iter().collect())
}

struct GuessedDomain {
    encoding: Encoding,
    /// What follows the column's name in the `CHECK`.
    condition: String,
}

fn guessed_domain(ty: SqlType, texts: Option<&[String]>) -> Option<GuessedDomain> {
    let century = |units_per_day: i128| GuessedDomain {
        encoding: Encoding::Range { low: GUESSED_FIRST_DAY * units_per_day, high: GUESSED_LAST_DAY * units_per_day },
        condition: "BETWEEN '1950-01-01' AND '2049-12-31'".to_owned(),
    };
    match ty {
        SqlType::Date => Some(century(1)),
        SqlType::Timestamp => Some(century(MICROS_PER_DAY.into())),
        SqlType::Text { .. } => {
            let texts = texts?;
            spend(texts.iter().map(|text| 10 + text.len() / 16).sum());
            let condition = format!("IN (...a list of {} values)", texts.len());
            Some(GuessedDomain { encoding: Encoding::Texts(texts.to_vec()), condition })
        }
        _ if ty.is_numeric() => {
            let high = GUESSED_HIGH.checked_mul(10i128.checked_pow(ty.scale())?)?;
            let condition = format!("BETWEEN 0 AND {GUESSED_HIGH}");
            Some(GuessedDomain { encoding: Encoding::Range { low: 0, high }, condition })
        }
        _ => None,
    }
}

impl Suggestion {
    /// The stored bits of the column. `NOT NULL` saves next to none of them.
    fn bits_at_stake(&self, schema: &Schema, sizes: &[TableSize]) -> usize {
        if matches!(self.constraint, Constraint::NotNull) {
            return 0;
        }
        sizes[self.table].rows * schema.tables[self.table].columns[self.column].encoding.width()
    }

    fn applied(&self, schema: &Schema) -> Schema {
        let mut schema = schema.clone();
        let table = &mut schema.tables[self.table];
        match &self.constraint {
            Constraint::Key => table.keys.push(vec![self.column]),
            Constraint::Index => {
                let index = Index { name: String::new(), table: self.table, columns: vec![self.column], unique: false };
                schema.indexes.push(index);
            }
            Constraint::DenseKey(high) => {
                let encoding = Encoding::Range { low: 1, high: *high };
                table.columns[self.column].encoding = encoding.clone();
                for other in &mut schema.tables {
                    let refers = |key: &&ForeignKey| key.table == self.table && key.referred == [self.column];
                    for key in other.foreign_keys.iter().filter(refers) {
                        other.columns[key.columns[0]].encoding = encoding.clone();
                    }
                }
            }
            Constraint::NotNull => table.columns[self.column].nullable = false,
            Constraint::Domain(encoding) => table.columns[self.column].encoding = encoding.clone(),
        }
        schema
    }
}
