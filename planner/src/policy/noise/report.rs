//! What the analyst is told of a noisy answer: what it spends, how far it may be off, and what would help.

use std::collections::{BTreeMap, BTreeSet};

use num_bigint::BigInt;
use orq_catalog::Decimal;
use orq_error::escape_controls;
use orq_policy::PrivacyLoss;

use super::definitions::Definitions;
use super::grouping::{Cell, Statistic};
use super::terms::Terms;
use crate::context::Margin;
use crate::logical::{ColumnId, Expr, Func, Names, Output};

/// How far 95% of a cell's values are off at most. Of two with one kind, the greater is the worse.
#[derive(Clone)]
pub(super) enum Accuracy {
    Margin {
        margin: Decimal,
        sensitivity: Decimal,
    },
    /// The error is about this over the rows of the group.
    OverRows(Decimal),
    /// The answer is so many values away from the true one, among candidates that are `step` apart.
    Ranks {
        ranks: BigInt,
        step: Decimal,
    },
}

/// What the mechanisms of a query have turned out to be.
#[derive(Default)]
pub(super) struct Findings {
    /// This is the highest cap that any grouping has.
    pub max_rows: u32,
    /// A cell that is in several grouping sets has its worst accuracy here.
    cells: BTreeMap<ColumnId, Accuracy>,
    /// Each cell that aggregates a value has its bounds.
    bounds: BTreeMap<ColumnId, [Decimal; 2]>,
    selections: BTreeSet<String>,
    /// These keys are grouped by without any aggregate.
    bare_domains: BTreeSet<String>,
}

impl Accuracy {
    fn size(&self) -> f64 {
        match self {
            Accuracy::Margin { margin, .. } | Accuracy::OverRows(margin) => margin.to_f64(),
            Accuracy::Ranks { step, .. } => step.to_f64(),
        }
    }
}

impl Findings {
    pub fn add(&mut self, cell: &Cell, accuracy: Accuracy) {
        if self.cells.get(&cell.column).is_none_or(|known| known.size() < accuracy.size()) {
            self.cells.insert(cell.column, accuracy);
        }
        if let Statistic::Sum(value)
        | Statistic::Mean { value, .. }
        | Statistic::Variance { value, .. }
        | Statistic::Quantile { value, .. } = &cell.statistic
        {
            self.bounds
                .insert(cell.column, [&value.range.low, &value.range.high].map(|end| value.number(end).trimmed()));
        }
    }

    pub fn add_bare_domain(&mut self, keys: String) {
        self.bare_domains.insert(keys);
    }

    pub fn add_selection(&mut self, keys: String, threshold: BigInt, most_groups: Option<usize>) {
        let mut note =
            format!("{keys} has no public domain, so a group is shown only if it has about {threshold} people or more");
        if let Some(most) = most_groups {
            note += &format!(", and is among the {most} largest");
        }
        self.selections.insert(note);
    }

    /// Returns the margin of each column of the result that is a noisy count or sum.
    pub fn margins(&self, outputs: &[Output], definitions: &Definitions) -> Vec<Margin> {
        let mut margins = Vec::new();
        for output in outputs {
            if let Some(Accuracy::Margin { margin, sensitivity }) = self.accuracy_of(&output.expr, definitions) {
                let column = output.name.clone();
                margins.push(Margin {
                    column,
                    margin: margin.clone().trimmed(),
                    sensitivity: sensitivity.clone().trimmed(),
                });
            }
        }
        margins
    }

    /// Follows an expression through mere copies to the cells that it shows.
    fn accuracy_of(&self, expr: &Expr, definitions: &Definitions) -> Option<&Accuracy> {
        if let Some((Func::Single, [_, value])) = expr.as_call() {
            return self.accuracy_of(value, definitions);
        }
        let column = expr.as_column()?;
        if let Some(accuracy) = self.cells.get(&column) {
            return Some(accuracy).filter(|accuracy| matches!(accuracy, Accuracy::Margin { .. }));
        }
        let mut worst: Option<&Accuracy> = None;
        for source in definitions.get(&column)?.iter().filter(|source| **source != Expr::NULL) {
            let accuracy = self.accuracy_of(source, definitions)?;
            worst = worst.filter(|worst| worst.size() >= accuracy.size()).or(Some(accuracy));
        }
        worst
    }

    pub fn notices(&self, charge: PrivacyLoss, outputs: &[Output], names: &Names, terms: &Terms<'_>) -> Vec<String> {
        let mut left = Vec::new();
        for (owner, account) in &terms.payers {
            left.push(format!("{} of {} to {owner}", account.left.minus(charge).epsilon, account.budget.epsilon));
        }
        let cap = match self.max_rows {
            1 => "1 row of each person counts".to_owned(),
            rows => format!("at most {rows} rows of each person count"),
        };
        let mut notices = vec![format!(
            "the answer is noisy: it spends {charge}, which leaves a budget of {}; {cap}",
            left.join(", ")
        )];

        let mut errors = Vec::new();
        for (column, accuracy) in &self.cells {
            let name = cell_name(*column, outputs, names);
            errors.push(match accuracy {
                Accuracy::Margin { margin, .. } => format!("{name} ±{}", margin.clone().trimmed()),
                Accuracy::OverRows(margin) => format!("{name} about ±{} / rows", margin.clone().trimmed()),
                Accuracy::Ranks { ranks, step } => {
                    format!("{name} ±{ranks} ranks, in steps of {}", step.clone().trimmed())
                }
            });
        }
        errors.dedup();
        if !errors.is_empty() {
            notices.push(format!("95% of cells are within these margins: {}", errors.join("; ")));
        }
        notices.extend(self.selections.iter().cloned());
        for keys in &self.bare_domains {
            notices.push(format!(
                "{keys} takes every value of its public domain, with or without rows: count(*) tells which"
            ));
        }
        notices
    }

    /// Says what would narrow the margins. `shares` is the number of parts that the epsilon is split into.
    pub fn advice(&self, shares: usize, outputs: &[Output], names: &Names) -> Vec<String> {
        let mut advice = Vec::new();
        for (column, [low, high]) in &self.bounds {
            let name = cell_name(*column, outputs, names);
            advice.push(format!(
                "the error of {name} grows with its bounds, {low} and {high}: tighten them with least and greatest, or in a CHECK"
            ));
        }
        advice.dedup();
        if self.max_rows > 1 {
            advice.push(format!(
                "margins grow with the cap of {} rows: SET max_rows_per_person lower, if few people have that many",
                self.max_rows
            ));
        }
        if shares > 1 {
            advice.push(format!(
                "the epsilon is split into {shares} equal shares: fewer aggregates or grouping sets each get more"
            ));
        }
        if !self.selections.is_empty() {
            advice.push(
                "choosing the groups takes a share and some delta: list or bound the keys in the WHERE, or in a CHECK"
                    .to_owned(),
            );
        }
        advice
    }
}

/// A cell goes by the name that the analyst gave it, if it has one of its own.
fn cell_name(column: ColumnId, outputs: &[Output], names: &Names) -> String {
    let described = names.describe(&column.into());
    match outputs.iter().find(|output| output.expr.as_column() == Some(column)) {
        Some(output) if !described.starts_with(&output.name) => escape_controls(&output.name).into_owned(),
        _ => described,
    }
}
