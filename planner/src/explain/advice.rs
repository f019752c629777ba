//! Which constraint would save most, found by planning the query again with each.

use std::collections::BTreeSet;

use orq_catalog::{Encoding, MICROS_PER_DAY, Schema, SqlType};
use orq_error::escape_controls;
use orq_meter::spend;

use super::{ALL_PAIRS, units};
use crate::context::Context;
use crate::plan::Plan;
use crate::prepare::TableRead;

/// Planning again stops after about this many nodes in all.
const NODE_BUDGET: usize = 1_500_000;
/// And after searching about this many sets of tables for a join order.
const SEARCH_BUDGET: usize = 1 << 13;
const MAX_TRIALS: usize = 40;
const MAX_LINES: usize = 3;
const WORTH_TELLING: f64 = 0.05;
/// All pairs of fewer rows than this are the best join anyway.
const MANY_PAIRS_BYTES: f64 = 1e5;

/// The guesses at a column's true domain.
const GUESSED_HIGH: i128 = 1_000_000;
const GUESSED_TEXTS: usize = 32;
/// Nobody would write a longer list into a `CHECK`.
const MAX_GUESSED_TEXTS: usize = 256;
/// 1950-01-01 and 2049-12-31.
const GUESSED_DAYS: (i128, i128) = (-7305, 29219);

enum Change {
    Key,
    NotNull,
    Domain(Encoding),
}

struct Trial {
    table: usize,
    column: usize,
    change: Change,
    wording: String,
}

pub(crate) fn advice(
    plan: &Plan,
    schema: &Schema,
    reads: &[TableRead],
    sql: &str,
    context: &Context<'_>,
    bytes_under: &dyn Fn(Schema) -> Option<f64>,
) -> Vec<String> {
    let explanation = &plan.explanation;
    let pairs = explanation.operators.iter().filter(|operator| {
        operator.methods.iter().any(|method| method == ALL_PAIRS) && operator.predicted.bytes > MANY_PAIRS_BYTES
    });
    let mut lines = Vec::from_iter(pairs.map(|operator| {
        let on =
            if operator.detail.is_empty() { "with no condition".to_owned() } else { format!("on {}", operator.detail) };
        format!(
            "the join {on} forms all pairs ({} of the bytes): declare a key on one side, or join on an equality and \
             SET max_join_rows",
            units::percent(explanation.share(operator))
        )
    }));

    let joins: Vec<&str> =
        explanation.operators.iter().filter(|it| it.inputs.len() == 2).map(|it| &*it.detail).collect();
    let mut trials = trials(schema, reads, &joins.join(" "), sql);
    // When not all can be tried, keys come first and then the largest columns.
    trials.sort_by_key(|trial| {
        let bits = schema.tables[trial.table].columns[trial.column].encoding.width();
        let size = if let Change::NotNull = trial.change { 0 } else { context.tables[trial.table].rows * bits };
        (!matches!(trial.change, Change::Key), std::cmp::Reverse(size))
    });
    let scans = explanation.operators.iter().filter(|operator| operator.inputs.is_empty()).count();
    let searches = 2 + SEARCH_BUDGET.unbounded_shr(scans as u32);
    trials.truncate((NODE_BUDGET / plan.program.nodes.count()).min(searches).min(MAX_TRIALS));
    let saving = |trial: Trial| {
        let saved = 1.0 - orq_meter::optional(|| bytes_under(trial.applied(schema)))?? / explanation.bytes().max(1.0);
        (saved >= WORTH_TELLING).then_some((saved, trial))
    };
    let mut savings: Vec<(f64, Trial)> = trials.into_iter().filter_map(saving).collect();
    savings.sort_by(|a, b| b.0.total_cmp(&a.0));
    lines.extend(savings.iter().take(MAX_LINES).map(|(saved, Trial { table, wording, .. })| {
        let table = &schema.tables[*table].name;
        let saved = units::percent(*saved);
        escape_controls(&format!("{wording} on {table}, if it holds, would save {saved} of the bytes")).into_owned()
    }));
    lines
}

fn trials(schema: &Schema, reads: &[TableRead], joins: &str, sql: &str) -> Vec<Trial> {
    let words: Vec<&str> = joins.split(' ').collect();
    let is_name = |word: &str| word.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let equalities = words.windows(3).filter(|it| it[1] == "=" && is_name(it[0]) && is_name(it[2]));
    let joined: BTreeSet<&str> = equalities.flatten().copied().collect();
    let texts = guessed_texts(sql);
    let mut trials = Vec::new();
    for (table, column) in reads.iter().flat_map(|read| read.columns.iter().map(|&column| (read.table, column))) {
        let keys = &schema.tables[table].keys;
        let own = &schema.tables[table].columns[column];
        let mut add = |change, wording| trials.push(Trial { table, column, change, wording });
        let is_reference = schema.tables[table].foreign_keys.iter().any(|key| key.columns.contains(&column));
        if joined.contains(own.name.as_str()) && !is_reference && !keys.iter().any(|key| key.contains(&column)) {
            add(Change::Key, format!("UNIQUE ({})", own.name));
        }
        if own.nullable {
            add(Change::NotNull, format!("NOT NULL for {}", own.name));
        }
        let narrower =
            guessed_domain(own.ty, texts.as_deref()).filter(|(guess, _)| guess.width() < own.encoding.width());
        if let Some((guess, condition)) = narrower.filter(|_| own.encoding == Encoding::of_type(own.ty)) {
            add(Change::Domain(guess), format!("CHECK ({} {condition})", own.name));
        }
    }
    trials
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

fn guessed_domain(ty: SqlType, texts: Option<&[String]>) -> Option<(Encoding, String)> {
    let century = |unit: i128| {
        let range = Encoding::Range { low: GUESSED_DAYS.0 * unit, high: GUESSED_DAYS.1 * unit };
        Some((range, "BETWEEN '1950-01-01' AND '2049-12-31'".to_owned()))
    };
    match ty {
        SqlType::Date => century(1),
        SqlType::Timestamp => century(MICROS_PER_DAY.into()),
        SqlType::Text { .. } => {
            let texts = texts?;
            spend(texts.iter().map(|text| 10 + text.len() / 16).sum());
            Some((Encoding::Texts(texts.to_vec()), format!("IN (...a list of {} values)", texts.len())))
        }
        _ if ty.is_numeric() => {
            let high = GUESSED_HIGH.checked_mul(10i128.checked_pow(ty.scale())?)?;
            Some((Encoding::Range { low: 0, high }, format!("BETWEEN 0 AND {GUESSED_HIGH}")))
        }
        _ => None,
    }
}

impl Trial {
    fn applied(&self, schema: &Schema) -> Schema {
        let mut schema = schema.clone();
        let table = &mut schema.tables[self.table];
        match &self.change {
            Change::Key => table.keys.push(vec![self.column]),
            Change::NotNull => table.columns[self.column].nullable = false,
            Change::Domain(encoding) => table.columns[self.column].encoding = encoding.clone(),
        }
        schema
    }
}
