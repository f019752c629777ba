//! Finds which constraint would save most, by planning the query again with each.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use orq_catalog::Schema;
use orq_error::escape_controls;

use super::suggestions::{Constraint, Suggestion, Tables};
use super::usage::Usage;
use crate::context::PlanningInputs;
use crate::explain::{Explanation, labels};
use crate::plan::Plan;
use crate::query::prepare::Prepared;
use crate::sql::bind_query;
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

/// `bytes_under` plans the query on another schema, and gives the predicted bytes.
pub(in crate::query) fn advice(
    plan: &Plan,
    prepared: &Prepared,
    inputs: &PlanningInputs,
    bytes_under: &dyn Fn(Schema) -> Option<f64>,
) -> Vec<String> {
    let schema = &*prepared.schema;
    let explanation = &plan.explanation;
    let tables = Tables { schema, sizes: &inputs.sizes };
    // Rewrites and policies add conditions and groupings that the query's author never asked for.
    let Ok(written) = bind_query(schema, &prepared.query) else { return Vec::new() };
    let usage = Usage::of(written, schema);
    let mut suggestions = tables.suggestions(&prepared.reads, &usage);
    let mut lines = costly_pairings(explanation, &suggestions, tables);
    // When not all can be tried, keys and indexes come first and then the largest columns.
    suggestions.sort_by_key(|suggestion| {
        let is_key = matches!(suggestion.constraint, Constraint::Key | Constraint::Index | Constraint::DenseKey(_));
        (!is_key, Reverse(suggestion.bits_at_stake(tables)))
    });
    let scans = explanation.plan.operators.iter().filter(|operator| operator.inputs.is_empty()).count();
    let searches = 2 + SEARCH_BUDGET.unbounded_shr(scans as u32);
    let count = (NODE_BUDGET / plan.program.nodes.count()).min(searches).min(MAX_SUGGESTIONS_TRIED);
    let suggestions = first_plausible(suggestions, count, &usage, schema);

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
        let table = &schema.tables[suggestion.column.table].name;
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

/// Returns up to `count` suggestions that agree with the query's comparisons, with at most one domain for a column.
fn first_plausible(suggestions: Vec<Suggestion>, count: usize, usage: &Usage, schema: &Schema) -> Vec<Suggestion> {
    let mut narrowed = BTreeSet::new();
    let is_plausible = |suggestion: &Suggestion| {
        if !suggestion.narrows_values() {
            return true;
        }
        let agrees = || usage.agrees_with(&suggestion.applied(schema));
        !narrowed.contains(&suggestion.column)
            && orq_meter::optional(agrees) == Some(true)
            && narrowed.insert(suggestion.column)
    };
    suggestions.into_iter().filter(is_plausible).take(count).collect()
}

/// A line for each join that found no better algorithm than forming many pairs.
fn costly_pairings(explanation: &Explanation, suggestions: &[Suggestion], tables: Tables<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    for (place, operator) in explanation.plan.operators.iter().enumerate() {
        if operator.forms_all_pairs() && explanation.figures(place).predicted.bytes > MANY_PAIRS_BYTES {
            let detail = labels::detail(&operator.kind);
            let on = if detail.is_empty() { "with no condition".to_owned() } else { format!("on {detail}") };
            let share = units::percent(explanation.share(place));
            let equated = operator.join_predicate().map_or(&[][..], |predicate| &predicate.equated_columns);
            let may_have_key = suggestions.iter().any(|suggestion| {
                matches!(suggestion.constraint, Constraint::Key)
                    && equated.contains(&tables.definition(suggestion.column).name)
            });
            let remedy = match equated {
                [] => "add an equality of columns, or leave fewer rows on one side by grouping or LIMIT",
                _ if may_have_key => "declare a key on one side, or bound its rows with SET max_join_rows",
                _ => "bound its rows with SET max_join_rows, or group one side by the joined columns first",
            };
            lines.push(format!("the join {on} forms all pairs ({share} of the bytes): {remedy}"));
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
