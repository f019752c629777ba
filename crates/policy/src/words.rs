//! Says in plain sentences what a policy allows.

use std::collections::BTreeSet;

use orq_catalog::Schema;

use crate::audience::Audience;
use crate::budget::Epsilon;
use crate::keywords::Use;
use crate::policy::{ColumnRef, Grant, NoiseRule, Policy};
use crate::threshold::Threshold;

/// Above this, the guarantee says little.
const HIGH_BUDGET: Epsilon = Epsilon(5 * Epsilon::ONE.0);

impl Policy {
    /// Returns a sentence for each rule, and for the budget.
    pub fn in_words(&self, schema: &Schema) -> Vec<String> {
        let mut lines = Vec::new();
        if self.require_approval {
            lines.push("Every query needs the owner's approval.".to_owned());
        } else if self.grants.is_empty() {
            lines.push("Nothing is granted, so every query needs the owner's approval.".to_owned());
        } else {
            lines.extend(self.grants.iter().map(|grant| self.grant_in_words(grant, schema)));
        }
        lines.extend(self.noise.iter().map(|rule| noise_in_words(rule, schema)));
        lines.extend(self.budget_in_words());
        lines.extend(self.thresholds.iter().map(|rule| threshold_in_words(rule, schema)));
        for rule in &self.blocks {
            let what = format!("{} on {}", listed(&rule.operations), listed(column_names(&rule.columns, schema)));
            lines.push(format!("Even with an approval, {} is refused {what}.", members(&rule.to)));
        }
        for rule in &self.requirements {
            let steps = Vec::from_iter(rule.steps.iter().map(ToString::to_string)).join(", then ");
            let columns = listed(column_names(&rule.columns, schema));
            lines.push(format!("Before {} sees anything of {columns}, it must pass {steps}.", members(&rule.to)));
        }
        for rule in &self.relaxations {
            let columns = listed(column_names(&rule.columns, schema));
            lines.push(format!("For speed, {} may learn the {} of {columns}.", members(&rule.to), rule.reveal));
        }
        lines
    }

    /// Says what the budget pays for, and what it guarantees.
    pub fn budget_in_words(&self) -> Option<String> {
        let budget = self.budget()?;
        let per_query = self.noise.iter().map(|rule| rule.epsilon).max()?;
        let queries = budget.epsilon.0 / per_query.0;
        let factor = budget.epsilon.to_f64().exp();
        let factor = if factor < 1e6 { format!("at most {factor:.1}") } else { "over a million".to_owned() };
        Some(format!(
            "The budget of {} pays for {queries} noisy {} at epsilon {per_query}, and is never refilled. All their \
             answers together make any guess about one person {factor} times likelier than if its rows were left out, \
             except with a chance of {}.",
            budget.epsilon,
            if queries == 1 { "query" } else { "queries" },
            budget.delta,
        ))
    }

    pub fn budget_warning(&self) -> Option<String> {
        let budget = self.budget().filter(|budget| budget.epsilon > HIGH_BUDGET)?;
        Some(format!("a budget of {} protects a person only weakly; {HIGH_BUDGET} or less is usual", budget.epsilon))
    }

    fn grant_in_words(&self, grant: &Grant, schema: &Schema) -> String {
        let mut names = column_names(&grant.columns, schema);
        for columns in &grant.view_columns {
            names.push(format!("{}.{}", schema.views[columns.view].name, columns.name.as_deref().unwrap_or("*")));
        }
        let has_noise = |column: &ColumnRef| self.noise_on(column.table).is_some();
        let answers = if grant.is_exact {
            "Answers are exact, so an analyst who probes can learn single values"
        } else if grant.view_columns.is_empty() && grant.columns.iter().all(has_noise) {
            "Answers are noisy"
        } else if grant.uses.contains(&Use::Select) {
            "Where a table has no threshold and no noise, that shows its single values"
        } else {
            "Answers are noisy where a table has noise, and otherwise need the owner's approval"
        };
        format!("Queries of {} may use {} to {}. {answers}.", members(&grant.to), listed(names), listed(&grant.uses))
    }
}

fn threshold_in_words(rule: &Threshold, schema: &Schema) -> String {
    let enough = rule.counted.in_words(rule.strictness.at_least, schema);
    let mut text = format!("An exact number for {} must stand on {enough} or more.", members(&rule.to));
    if let Some(share) = rule.strictness.max_share {
        text += &format!(" None of them may have over {share} of what they contribute together.");
    }
    if rule.counted.is_owners() {
        text += " The analyst's own rows do not count, and a noisy answer is refused.";
    }
    text
}

fn noise_in_words(rule: &NoiseRule, schema: &Schema) -> String {
    format!(
        "Noise protects each {}. A query counts at most {} of a person's rows, and spends up to epsilon {}.",
        rule.person_name(schema),
        rule.max_rows,
        rule.epsilon
    )
}

fn members(audience: &Audience) -> String {
    match audience {
        Audience::Everyone | Audience::Members(_) => "any member".to_owned(),
        Audience::Only(names) => Vec::from_iter(names.iter().cloned()).join(" or "),
    }
}

/// A table whose columns are all there is named once.
fn column_names(columns: &BTreeSet<ColumnRef>, schema: &Schema) -> Vec<String> {
    let mut names = Vec::new();
    for (place, table) in schema.tables.iter().enumerate() {
        let own = Vec::from_iter(columns.iter().filter(|column| column.table == place));
        if own.len() == table.columns.len() {
            names.push(format!("{}.*", table.name));
        } else {
            names.extend(own.iter().map(|column| column.name(schema)));
        }
    }
    names
}

fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}
