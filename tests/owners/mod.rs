//! Tests of owners that stay online, and compute parts of a query on their own rows.

mod databases;
mod leaks;
mod placement;
mod rules;
#[cfg(all(unix, feature = "postgresql", feature = "mysql"))]
mod servers;

/// These rewrite rules fire only when owners are online.
pub const RULES: [orq_engine::Rule; 4] = {
    use orq_engine::Rule::{AlignPublicKeys, PredicateTransfer, PublicFilters, RankKeys};
    [RankKeys, PublicFilters, AlignPublicKeys, PredicateTransfer]
};

/// The sizes of the messages on one stream, which is what an observer of the network learns.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StreamSizes {
    from: usize,
    to: usize,
    messages: Vec<usize>,
}

/// Returns a grant of every use of the columns, which are written as in a policy's list.
pub fn grant(columns: &str) -> String {
    let uses = r#"["select", "filter", "join", "group", "order", "count", "sum", "avg", "min", "max"]"#;
    format!("[[grant]]\ncolumns = [{columns}]\nto = [\"*\"]\nuses = {uses}\n")
}

pub fn relax(leak: &str, columns: &str, to: &str) -> String {
    format!("[[relax]]\ncolumns = [{columns}]\nreveal = \"{leak}\"\nto = [{to}]\n")
}
