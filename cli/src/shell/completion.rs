//! Completes keywords, commands and the schema's names at the prompt.

use std::collections::BTreeSet;

use orq_catalog::Schema;
use orq_error::steers_terminal;
use rustyline::Context;
use rustyline::completion::Completer;

const KEYWORDS: &str = "\
    \\d \\format \\i \\q \\timing ALL ANALYZE AND AVG BETWEEN BY CASE CAST COALESCE COUNT DESC DISTINCT ELSE END \
    EXCEPT EXISTS EXPLAIN EXTRACT FILTER FROM FULL GROUP HAVING INTERSECT INTERVAL JOIN LEFT LIKE LIMIT MAX MIN NOT \
    NULL OFFSET ORDER OVER PARTITION RIGHT SELECT SET SUM THEN UNION USING WHEN WHERE WITH epsilon max_join_rows \
    max_rows_per_person require_all_owners";

/// All the words that completion can offer.
pub struct Completions(BTreeSet<String>);

impl Completions {
    pub fn of(schema: &Schema) -> Completions {
        let mut words = BTreeSet::from_iter(KEYWORDS.split(' ').map(String::from));
        for table in &schema.tables {
            words.insert(table.name.clone());
            words.extend(table.columns.iter().map(|column| column.name.clone()));
        }
        words.extend(schema.views.iter().map(|view| view.name.clone()));
        // Candidates are printed as they are, and the schema's authors are not trusted with the terminal.
        words.retain(|word| !word.contains(steers_terminal));
        Completions(words)
    }

    /// Returns where the last word of `typed` starts, and what it may become.
    fn candidates(&self, typed: &str) -> (usize, Vec<String>) {
        let start = typed.trim_end_matches(|c: char| c.is_alphanumeric() || "_\\".contains(c)).len();
        let prefix = typed[start..].to_lowercase();
        let is_lower_case = !typed[start..].contains(char::is_uppercase);
        let matching = self.0.iter().filter(|word| word.to_lowercase().starts_with(&prefix));
        (start, matching.map(|word| spelled(word, is_lower_case)).collect())
    }
}

/// A keyword follows the case of what was typed, and a name gets quotes if it needs them.
fn spelled(word: &str, is_lower_case: bool) -> String {
    if KEYWORDS.split(' ').any(|keyword| keyword == word) {
        return if is_lower_case { word.to_lowercase() } else { word.to_owned() };
    }
    let needs_quotes = word.contains(|c: char| c.is_uppercase() || !(c.is_alphanumeric() || c == '_'));
    if needs_quotes { format!("\"{}\"", word.replace('"', "\"\"")) } else { word.to_owned() }
}

impl Completer for Completions {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.candidates(&line[..cursor]))
    }
}

impl rustyline::Helper for Completions {}
impl rustyline::highlight::Highlighter for Completions {}
impl rustyline::validate::Validator for Completions {}
impl rustyline::hint::Hinter for Completions {
    type Hint = String;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_completed_from_keywords_and_the_schema() {
        let words =
            Completions::of(&Schema::parse("CREATE TABLE sales (seller INTEGER, \"Sell By\" DATE)", 8).unwrap());
        assert_eq!(words.candidates("x.sel"), (2, ["select", "\"Sell By\"", "seller"].map(String::from).to_vec()));
        assert_eq!(words.candidates("SELECT 1 FR"), (9, vec!["FROM".into()]));
        assert_eq!(words.candidates("\\t"), (0, vec!["\\timing".into()]));
    }
}
