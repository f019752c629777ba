//! A commented policy to start from, which gives only noisy answers.

use orq_catalog::{Schema, Table};
use toml_edit::{Array, Value};

const OPENING: &str = r#"# A policy to start from. Read each rule, change what does not fit, and then run `orq-sql policy set`.
#
# Analysts get noisy counts, sums, averages, variances and percentiles, and never a row. An exact answer needs your
# approval of that very query.

[[grant]]
columns = ["*"]  # every column of today's schema, or a list such as ["table.column", "view.*"]
to = ["*"]       # today's members, or a list of names
uses = ["filter", "join", "group", "order", "count", "sum", "avg", "median"]

# Each table with people in it needs a [[noise]] rule. You have one budget for all of them.
#   person    The columns that say whom a row is about. They must name the same people in every table.
#   max_rows  How many rows of one person count. A higher cap loses fewer rows, and adds more noise.
#   epsilon   What one query spends. A lower epsilon adds more noise.
#   budget    What all queries together may ever spend.
#
# For a table that has no people, such as a list of postcodes, delete its rule and grant "select" on its columns.
"#;

/// So many rows of a person count where the person is no key.
const MAX_ROWS: u32 = 5;

pub fn starter_policy(schema: &Schema) -> String {
    let mut text = OPENING.to_owned();
    for table in &schema.tables {
        let guess = PersonGuess::of(table);
        let names = Array::from_iter(guess.columns.iter().map(|&column| table.columns[column].name.as_str()));
        text += &format!("\n[[noise]]\ntable = {}\n", Value::from(table.name.as_str()));
        text += &format!("person = {names}  # CHECK THIS: it is only a guess, from {}\n", guess.source);
        if !table.keys.contains(&guess.columns) {
            text += &format!("max_rows = {MAX_ROWS}\n");
        }
        text += "epsilon = 0.25\nbudget = 3\n";
    }
    text
}

struct PersonGuess {
    columns: Vec<usize>,
    source: &'static str,
}

impl PersonGuess {
    /// A foreign key comes first. To take several rows for one person errs on the safe side.
    fn of(table: &Table) -> PersonGuess {
        if let Some(key) = table.foreign_keys.first() {
            return PersonGuess { columns: key.columns.clone(), source: "the first foreign key" };
        }
        match table.keys.first() {
            Some(key) => PersonGuess { columns: key.clone(), source: "the table's key" },
            None => PersonGuess { columns: vec![0], source: "the first column" },
        }
    }
}
