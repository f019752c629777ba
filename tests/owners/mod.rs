//! Owners that stay online.

mod databases;
mod leaks;
mod placement;
mod rules;
#[cfg(all(unix, feature = "postgresql", feature = "mysql"))]
mod servers;

/// The rules that fire only when owners are online.
pub const RULES: [orq_engine::Rule; 4] = {
    use orq_engine::Rule::{AlignPublicKeys, PredicateTransfer, PublicFilters, RankKeys};
    [RankKeys, PublicFilters, AlignPublicKeys, PredicateTransfer]
};

/// Every use of the columns, which are written as in a policy's list.
pub fn grant(columns: &str) -> String {
    let uses = r#"["select", "filter", "join", "group", "order", "count", "sum", "avg", "min", "max"]"#;
    format!("[[grant]]\ncolumns = [{columns}]\nto = [\"*\"]\nuses = {uses}\n")
}

pub fn relax(leak: &str, columns: &str, to: &str) -> String {
    format!("[[relax]]\ncolumns = [{columns}]\nreveal = \"{leak}\"\nto = [{to}]\n")
}
