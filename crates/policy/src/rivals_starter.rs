//! A commented policy to start from, for owners who compete and benchmark themselves against their market.

use orq_catalog::{Schema, Table};
use toml_edit::{Array, Value};

const OPENING: &str = r#"# A policy to start from, for owners who compete. Read each rule, change what does not fit, and then run
# `orq-sql policy set`.
#
# Members get exact counts, sums and averages by group, where enough of their rivals stand behind them and none dominates.
#   other_owners  How many owners, besides the analyst, must stand behind a number. With 1, it subtracts its own rows and has yours.
#   max_share     The most that one of them may have of what they contribute together.
#
# A threshold judges each number alone. An analyst who compares answers can learn more: a total, less the groups that another
# query shows, is the groups that were withheld. So nothing below grants "filter" or "join", which would let it choose the rows,
# nor "min", "max" or "median", which are one owner's value, nor anything on an owner's column. An analyst needs no grant
# for its own rows. If you do not trust your rivals not to compare, put `require_approval = true` above the first rule, and
# approve fixed reports.
#
# To protect people too, add `distinct` and `at_least` to a threshold.
"#;

pub fn rivals_policy(schema: &Schema) -> String {
    let mut text = OPENING.to_owned();
    for table in &schema.tables {
        let name = Value::from(table.name.as_str());
        if !table.inserters.is_public && table.inserters.named.len() == 1 {
            text += &format!(
                "\n# Only one owner may add rows to {name}, so it has no market, and nothing of it is granted.\n"
            );
            continue;
        }
        let mut measures = Array::new();
        let mut segments = Array::new();
        for (place, column) in table.columns.iter().enumerate() {
            let list = if column.ty.is_numeric() { &mut measures } else { &mut segments };
            if !is_identifier(table, place) && table.owner_column != Some(place) {
                list.push(format!("{}.{}", table.name, column.name));
            }
        }
        text += &grant(&segments, r#"["group", "count"]"#, "keep only those that name a segment of the market");
        text += &grant(&measures, r#"["count", "sum", "avg"]"#, "keep only those that measure something");
        text += &format!("\n[[threshold]]\ntable = {name}\nother_owners = 2\nmax_share = 0.7\n");
    }
    text
}

fn grant(columns: &Array, uses: &str, advice: &str) -> String {
    if columns.is_empty() {
        return String::new();
    }
    format!("\n[[grant]]\ncolumns = {columns}  # CHECK THIS: {advice}\nto = [\"*\"]\nuses = {uses}\nexact = true\n")
}

/// Whether the column names single rows of its own table or of another, alone or beside the owner's column.
fn is_identifier(table: &Table, column: usize) -> bool {
    let is_named_by = |key: &Vec<usize>| key.iter().filter(|&&part| Some(part) != table.owner_column).eq([&column]);
    table.keys.iter().any(is_named_by) || table.foreign_keys.iter().any(|key| is_named_by(&key.columns))
}
