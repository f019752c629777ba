//! Reads whole statements, with history and completion.

use std::collections::BTreeSet;
use std::path::PathBuf;

use orq_catalog::Schema;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::failure::{Failure, Result};
use crate::output::note;

const WORDS: &str = "\\d \\format \\i \\q \\timing ALL ANALYZE AND AVG BETWEEN BY CASE CAST COALESCE COUNT DESC DISTINCT \
                     ELSE END EXCEPT EXISTS EXPLAIN EXTRACT FILTER FROM FULL GROUP HAVING INTERSECT INTERVAL JOIN LEFT \
                     LIKE LIMIT MAX MIN NOT NULL OFFSET ORDER OVER PARTITION RIGHT SELECT SET SUM THEN UNION USING WHEN \
                     WHERE WITH max_join_rows";

pub enum Entry {
    /// The name after a backslash, and the rest of the line.
    Command(String, String),
    Sql(String),
}

pub struct Input {
    editor: Editor<Words, FileHistory>,
    history: Option<PathBuf>,
}

impl Input {
    pub fn new(schema: &Schema, history: Option<PathBuf>) -> Result<Input> {
        let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000);
        let mut editor = config.and_then(|config| Editor::with_config(config.build())).map_err(Failure::failed)?;
        editor.set_helper(Some(Words::of(schema)));
        // There is none on the first day.
        history.as_ref().map(|path| editor.load_history(path));
        Ok(Input { editor, history })
    }

    /// `None` at the end of the input. Ctrl-C drops what has been typed.
    pub fn next(&mut self) -> Result<Option<Entry>> {
        let mut text = String::new();
        loop {
            match self.editor.readline(if text.is_empty() { "orq> " } else { "...> " }) {
                Ok(line) => text += &format!("{}\n", line.trim_start_matches('\u{feff}')),
                Err(ReadlineError::Interrupted) => text.clear(),
                Err(ReadlineError::Eof) => return Ok((!text.is_empty()).then_some(Entry::Sql(text))),
                Err(why) => return Err(Failure::invalid(format!("cannot read the input: {why}"))),
            }
            let entry = match (text.trim().strip_prefix('\\'), ending(&text)) {
                (Some(command), _) => {
                    let (name, rest) = command.trim_end_matches(';').split_once(' ').unwrap_or((command, ""));
                    Entry::Command(name.trim_end_matches(';').into(), rest.trim().into())
                }
                (None, Ending::Whole) => Entry::Sql(text.clone()),
                (None, Ending::Open) => continue,
                (None, Ending::Blank) => {
                    text.clear();
                    continue;
                }
            };
            self.remember(text.trim());
            return Ok(Some(entry));
        }
    }

    fn remember(&mut self, entry: &str) {
        let Some(path) = &self.history else { return };
        if let Err(why) = self.editor.add_history_entry(entry).and_then(|_| self.editor.append_history(path)) {
            note(format!("the history is not kept in {}: {why}", path.display()));
            self.history = None;
        }
    }
}

#[derive(Debug, PartialEq)]
enum Ending {
    /// Nothing but space, comments and semicolons.
    Blank,
    Open,
    Whole,
}

fn ending(sql: &str) -> Ending {
    let tokens = match Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize() {
        Ok(tokens) => tokens,
        Err(error) if ["Unterminated", "EOF"].iter().any(|it| error.message.contains(it)) => return Ending::Open,
        // The parser will say what is wrong.
        Err(_) => return Ending::Whole,
    };
    let tokens: Vec<&Token> = tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_))).collect();
    match tokens.last() {
        _ if tokens.iter().all(|token| **token == Token::SemiColon) => Ending::Blank,
        Some(Token::SemiColon) => Ending::Whole,
        _ => Ending::Open,
    }
}

/// Keywords, commands and the schema's names.
struct Words(BTreeSet<String>);

impl Words {
    fn of(schema: &Schema) -> Words {
        let tables = schema.tables.iter().flat_map(|it| it.columns.iter().map(|column| &column.name).chain([&it.name]));
        let names = tables.chain(schema.views.iter().map(|view| &view.name));
        let plain = names.filter(|name| !name.contains(orq_error::steers_terminal)).cloned();
        Words(plain.chain(WORDS.split(' ').map(String::from)).collect())
    }

    /// Where the last word of `typed` starts, and what it may become. Keywords follow its case.
    fn endings(&self, typed: &str) -> (usize, Vec<String>) {
        let start = typed.trim_end_matches(|c: char| c.is_alphanumeric() || "_\\".contains(c)).len();
        let prefix = typed[start..].to_lowercase();
        let is_lower = !typed[start..].contains(char::is_uppercase);
        let spelled = |word: &String| match WORDS.split(' ').any(|keyword| keyword == word) {
            true if is_lower => word.to_lowercase(),
            false if word.contains(|c: char| c.is_uppercase() || !(c.is_alphanumeric() || c == '_')) => {
                format!("\"{}\"", word.replace('"', "\"\""))
            }
            _ => word.clone(),
        };
        (start, self.0.iter().filter(|word| word.to_lowercase().starts_with(&prefix)).map(spelled).collect())
    }
}

impl Completer for Words {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.endings(&line[..cursor]))
    }
}

impl rustyline::Helper for Words {}
impl rustyline::highlight::Highlighter for Words {}
impl rustyline::validate::Validator for Words {}
impl rustyline::hint::Hinter for Words {
    type Hint = String;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_ends_at_a_semicolon_outside_quotes_and_comments() {
        for open in ["SELECT 1", "SELECT ';", "SELECT 1 -- ;", "SELECT /* ;", "SELECT \"a;", "SELECT 1; SELECT"] {
            assert_eq!(ending(open), Ending::Open, "{open}");
        }
        assert_eq!(ending("SELECT ';'; -- done\n"), Ending::Whole);
        assert_eq!(ending(" ; -- nothing\n"), Ending::Blank);
    }

    #[test]
    fn words_are_completed_from_keywords_and_the_schema() {
        let words = Words::of(&Schema::parse("CREATE TABLE sales (seller INTEGER, \"Sell By\" DATE)", 8).unwrap());
        assert_eq!(words.endings("x.sel"), (2, ["select", "\"Sell By\"", "seller"].map(String::from).to_vec()));
        assert_eq!(words.endings("SELECT 1 FR"), (9, vec!["FROM".into()]));
        assert_eq!(words.endings("\\t"), (0, vec!["\\timing".into()]));
    }
}
