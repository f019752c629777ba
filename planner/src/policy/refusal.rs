//! How refusals and the notices of thresholds are worded.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::{Schema, SqlError};
use orq_policy::{ColumnRef, Consent, Counted, Operation, Step, Strictness, Use};

const MAX_REASONS: usize = 12;

const RELEASE_HELP: &str = "an answer needs one of these from each owner:
    its approval of this query
    a grant of select on every column that is used, and no threshold or noise on the table
    exact = true on the grants that the query needs, which trusts the analyst not to probe
    those grants, and [[noise]] on the table, which makes the answer noisy";

/// One cause of a refusal, which several owners may share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RefusalReason<'a> {
    NeedsApproval {
        table: usize,
    },
    /// The table is read for its rows alone, and `consent` is too little for that.
    Rows {
        consent: Consent,
        table: usize,
    },
    /// The column is used in ways for which `consent` is too little.
    Uses {
        consent: Consent,
        column: ColumnRef,
        uses: Vec<Use>,
    },
    /// A grant is missing even though those on views count.
    ThroughView(String),
    Blocked {
        column: ColumnRef,
        operation: Operation,
        line: usize,
    },
    BlockedCount {
        table: usize,
        line: usize,
    },
    /// The column is shown after only `passed` of its required steps.
    ShownEarly {
        column: ColumnRef,
        steps: &'a [Step],
        passed: usize,
        line: usize,
    },
    /// A threshold cannot hold.
    Unprotected {
        counted: &'a Counted,
        why: &'a str,
    },
    /// The lineage of the column with this name is unknown.
    UnknownLineage(&'a str),
}

pub(super) fn refusal(
    schema: &Schema,
    analyst: &str,
    reasons: &BTreeMap<RefusalReason<'_>, BTreeSet<&str>>,
) -> SqlError {
    let mut lines = Vec::new();
    for (reason, owners) in reasons.iter().take(MAX_REASONS) {
        lines.push(reason.describe(schema, analyst, owners));
    }
    if reasons.len() > MAX_REASONS {
        lines.push(format!("and {} more", reasons.len() - MAX_REASONS));
    }
    if reasons.keys().any(|reason| {
        matches!(reason, RefusalReason::Rows { .. } | RefusalReason::Uses { .. } | RefusalReason::ThroughView(_))
    }) {
        lines.push(RELEASE_HELP.to_owned());
    }
    SqlError::policy(format!("refused by policy:\n  {}", lines.join("\n  ")))
}

pub(super) fn notice(schema: &Schema, counted: &Counted, strictness: Strictness, owners: &BTreeSet<&str>) -> String {
    let owners = named(owners);
    let enough = counted.in_words(strictness.at_least, schema);
    let mut notice =
        format!("a threshold of {owners} applies: groups of fewer than {enough} are withheld, and such cells are NULL");
    if let Some(share) = strictness.max_share {
        notice += &format!(", as are cells in which one of those owners has over {share}");
    }
    notice
}

impl RefusalReason<'_> {
    pub fn describe(&self, schema: &Schema, analyst: &str, owners: &BTreeSet<&str>) -> String {
        let ending = if owners.len() == 1 { "s" } else { "" };
        let owners = named(owners);
        let table_name = |table: &usize| &schema.tables[*table].name;
        match self {
            RefusalReason::NeedsApproval { table } => {
                format!("{}: each query needs the approval of {owners}", table_name(table))
            }
            RefusalReason::Rows { consent: Consent::Refused, table } => {
                let first = ColumnRef { table: *table, column: 0 }.name(schema);
                let grant = grant_for(&first, analyst, &[Use::Count]);
                format!(
                    "{}: to count its rows, {analyst} needs some grant on it from {owners}{grant}",
                    table_name(table)
                )
            }
            RefusalReason::Rows { table, .. } => {
                format!("{}: no grant on it from {owners} has exact = true", table_name(table))
            }
            RefusalReason::Uses { consent: Consent::Refused, column, uses } => {
                let column = column.name(schema);
                let grant = grant_for(&column, analyst, uses);
                format!("{column}: {analyst} has no grant to {} from {owners}{grant}", list(uses, ", "))
            }
            RefusalReason::Uses { column, uses, .. } => {
                format!("{}: the grant to {} from {owners} lacks exact = true", column.name(schema), list(uses, ", "))
            }
            RefusalReason::ThroughView(line) => line.clone(),
            RefusalReason::Blocked { column, operation, line } => {
                format!("{}: {owners} block{ending} {operation}, by the [[block]] at line {line}", column.name(schema))
            }
            RefusalReason::BlockedCount { table, line } => format!(
                "{}: {owners} block{ending} count, and so the counting of its rows, by the [[block]] at line {line}",
                table_name(table)
            ),
            RefusalReason::ShownEarly { column, steps, passed, line } => {
                let missing = steps[*passed];
                let hint = match missing {
                    Step::Union => "\n    unite whole tables' plain columns, and filter afterwards",
                    _ => "",
                };
                format!(
                    "{}: {owners} require{ending} {} before it is shown, by the [[require]] at line {line}; \
                     {missing} is missing{hint}",
                    column.name(schema),
                    list(*steps, ", then "),
                )
            }
            RefusalReason::Unprotected { counted, why } => {
                format!("{}: the threshold of {owners} cannot hold: {why}", counted.name(schema))
            }
            RefusalReason::UnknownLineage(name) => format!("the uses of {name} cannot be followed"),
        }
    }
}

fn grant_for(column: &str, analyst: &str, uses: &[Use]) -> String {
    let uses = list(uses.iter().map(|used| format!("\"{used}\"")), ", ");
    format!("\n    to allow it: [[grant]] with columns = [{column:?}], to = [{analyst:?}], uses = [{uses}]")
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

pub(super) fn named(owners: &BTreeSet<&str>) -> String {
    format!("{} {}", if owners.len() == 1 { "owner" } else { "owners" }, list(owners, ", "))
}
