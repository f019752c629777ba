//! The words for a physical plan's operators and algorithms, which all formats share.

use orq_cost::{SortAlgorithm, SortShape, Ties};
use orq_error::escape_controls;

use crate::logical::JoinKind;
use crate::physical::{
    DomainGrouping, GroupingAlgorithm, JoinAlgorithm, Method, Operator, OperatorKind, OwnerJoin, PairingAlgorithm,
    RowSelection,
};

pub fn name(kind: &OperatorKind) -> &'static str {
    match kind {
        OperatorKind::Scan { .. } => "Scan",
        OperatorKind::Values => "Values",
        OperatorKind::Filter { .. } => "Filter",
        OperatorKind::Compute { .. } => "Compute",
        OperatorKind::Join { kind: JoinKind::Inner, .. } => "Join",
        OperatorKind::Join { kind: JoinKind::Left, .. } => "Left join",
        OperatorKind::Join { kind: JoinKind::Full, .. } => "Full join",
        OperatorKind::GroupJoin { .. } => "Group join",
        OperatorKind::Aggregate { .. } => "Aggregate",
        OperatorKind::Window { .. } => "Window",
        OperatorKind::Limit(_) => "Limit",
        OperatorKind::Union => "Union",
        OperatorKind::Cap { .. } => "Cap",
        OperatorKind::Draw { .. } => "Draw",
        OperatorKind::Release { .. } => "Release",
        OperatorKind::Repeat { .. } => "Repeat",
        OperatorKind::Result(_) => "Result",
        OperatorKind::KeyCheck { .. } => "Key check",
        OperatorKind::OrderCheck => "Order check",
        OperatorKind::Trim => "Trim",
        OperatorKind::OpenGroups => "Open groups",
        OperatorKind::Share => "Share",
        OperatorKind::Keep => "Keep",
        OperatorKind::Match => "Match",
    }
}

/// The operator's name, and where it runs unless that is at the parties.
pub fn title(operator: &Operator) -> String {
    let name = name(&operator.kind);
    match &operator.owners {
        Some(owners) => format!("{name} @ {}", escape_controls(owners)),
        None => name.to_owned(),
    }
}

/// What the operator works on, which follows its name.
pub fn detail(kind: &OperatorKind) -> String {
    match kind {
        OperatorKind::Scan { name: text, .. }
        | OperatorKind::Filter { conditions: text }
        | OperatorKind::Compute { exprs: text }
        | OperatorKind::Window { calls: text }
        | OperatorKind::Draw { columns: text }
        | OperatorKind::Release { columns: text }
        | OperatorKind::KeyCheck { table: text } => text.clone(),
        OperatorKind::Join { on, .. } => on.text.clone(),
        OperatorKind::GroupJoin { aggregates, on } if on.text.is_empty() => aggregates.clone(),
        OperatorKind::GroupJoin { aggregates, on } => format!("{aggregates} over {}", on.text),
        OperatorKind::Aggregate { aggregates, keys } if keys.is_empty() => aggregates.clone(),
        OperatorKind::Aggregate { aggregates, keys } => format!("{aggregates} by {keys}").trim().to_owned(),
        OperatorKind::Limit(selection) | OperatorKind::Result(selection) => selection_detail(selection),
        OperatorKind::Cap { person, rows } => format!("at most {rows} for each {person}"),
        OperatorKind::Repeat { column } => format!("for each {column}"),
        OperatorKind::Values
        | OperatorKind::Union
        | OperatorKind::OrderCheck
        | OperatorKind::Trim
        | OperatorKind::OpenGroups
        | OperatorKind::Share
        | OperatorKind::Keep
        | OperatorKind::Match => String::new(),
    }
}

fn selection_detail(selection: &RowSelection) -> String {
    let mut parts = Vec::new();
    if !selection.order.is_empty() {
        parts.push(format!("by {}", selection.order));
    }
    if let Some(count) = selection.count {
        parts.push(format!("first {count}"));
    }
    if selection.offset > 0 {
        parts.push(format!("after {}", selection.offset));
    }
    parts.join("; ")
}

/// The operator's algorithms. Those that read alike are told once, except that each sort at an agent is told.
pub fn methods(operator: &Operator) -> Vec<String> {
    let mut labels = Vec::new();
    for method in &operator.methods {
        let Some(label) = method_label(method) else { continue };
        if matches!(method, Method::AgentSort { .. }) || !labels.contains(&label) {
            labels.push(label);
        }
    }
    labels
}

/// An algorithm has no label if it goes without saying, or if the label of its sort tells all.
fn method_label(method: &Method) -> Option<String> {
    let label = match method {
        Method::Join(JoinAlgorithm::Empty | JoinAlgorithm::Broadcast) => return None,
        Method::Join(JoinAlgorithm::Runs) => "runs of equal keys".to_owned(),
        Method::Join(JoinAlgorithm::LookupTable { entries, .. }) => format!("lookup in {entries} entries"),
        Method::Join(JoinAlgorithm::NestedLoop) => "nested loop".to_owned(),
        Method::Join(JoinAlgorithm::Range) => "through the key's range".to_owned(),
        Method::Join(JoinAlgorithm::Neighbours) => "neighbours".to_owned(),
        Method::Join(JoinAlgorithm::Alignment(_)) => "alignment".to_owned(),
        Method::Join(JoinAlgorithm::BandAlignment(_)) => "band alignment".to_owned(),
        Method::Pairing(PairingAlgorithm::AllPairs) => "all pairs".to_owned(),
        Method::Pairing(PairingAlgorithm::Expansion) => "expansion".to_owned(),
        Method::Grouping(GroupingAlgorithm::EachRow) => "each row is a group".to_owned(),
        Method::Grouping(GroupingAlgorithm::Total | GroupingAlgorithm::Domain | GroupingAlgorithm::Sort) => {
            return None;
        }
        Method::DomainGrouping { algorithm: DomainGrouping::OneHot, groups } => format!("one-hot over {groups} groups"),
        Method::DomainGrouping { algorithm: DomainGrouping::Collect, groups } => {
            format!("collect into {groups} groups")
        }
        Method::Sort(shape) => sort_label(shape)?,
        Method::OwnerOrder => "owner's order".to_owned(),
        Method::BlockMerge { rows } => format!("block merge of {rows} rows"),
        Method::PartsApart => "recent rows apart".to_owned(),
        Method::KeysInPlace => "keys in place".to_owned(),
        Method::StoredSort { rows } => format!("stored permutation of {rows} rows"),
        Method::AgentSort { rows, agent } => format!("{rows} rows sorted at {agent}"),
        Method::Trim { rows } => format!("trim to {rows} rows"),
        Method::WithinCap => "a key keeps it".to_owned(),
        Method::SameRelease => "the same noise as before".to_owned(),
        Method::DropRepeats => "keeps one row for each key".to_owned(),
        Method::LateFetch => "late fetch".to_owned(),
        Method::RankKeys => "keys by rank".to_owned(),
        Method::RankText => "text by rank".to_owned(),
        Method::AnalystComputes(outputs) => format!("the analyst computes {}", escape_controls(&outputs.join(", "))),
        Method::AnalystSorts => "the analyst sorts".to_owned(),
        Method::OwnerJoin(OwnerJoin::PrivateSetIntersection) => "private set intersection".to_owned(),
        Method::OwnerJoin(OwnerJoin::OpenKeys) => "keys in the open".to_owned(),
        Method::OwnerJoin(OwnerJoin::AlignedOnPublicKeys) => "aligned on public keys".to_owned(),
        Method::OwnerJoin(OwnerJoin::PublishedKeys) => "keys published".to_owned(),
        Method::OwnerJoin(OwnerJoin::PredicateTransfer) => "predicate transfer".to_owned(),
    };
    Some(label)
}

fn sort_label(shape: &SortShape) -> Option<String> {
    let SortShape { rows, key_bits, limit, ties, algorithm } = *shape;
    if key_bits == 0 {
        return (ties == Ties::Random).then(|| "shuffle".to_owned());
    }
    let name = match algorithm {
        SortAlgorithm::Merge { .. } => return Some(format!("merge of {rows} rows")),
        SortAlgorithm::Sources | SortAlgorithm::Destinations => return None,
        SortAlgorithm::Quick { .. } | SortAlgorithm::Digits { .. } if limit < rows => "quickselect",
        SortAlgorithm::Digits { .. } => "quicksort in digits",
        SortAlgorithm::Quick { .. } => "quicksort",
        SortAlgorithm::Radix { .. } => "radix sort",
        SortAlgorithm::Network { .. } => "sorting network",
    };
    let unit = if key_bits == 1 { "bit" } else { "bits" };
    Some(format!("{name} of {rows} rows by {key_bits} {unit}"))
}
