//! Reads whole statements, with history and completion.

use std::path::PathBuf;

use orq_catalog::{Schema, tokenizer};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use sqlparser::tokenizer::{Token, TokenizerError};

use super::completion::Completions;
use crate::failure::{Failure, Result};
use crate::output::note;

pub enum Entry {
    /// A command has its name after a backslash, and the rest of the line is its argument.
    Command {
        name: String,
        argument: String,
    },
    Sql(String),
}

pub struct Input {
    editor: Editor<Completions, FileHistory>,
    history: Option<PathBuf>,
}

impl Input {
    pub fn new(schema: &Schema, history: Option<PathBuf>) -> Result<Input> {
        let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000);
        let mut editor = config.and_then(|config| Editor::with_config(config.build())).map_err(Failure::failed)?;
        editor.set_helper(Some(Completions::of(schema)));
        if let Some(path) = &history {
            // The file does not exist before the first session.
            let _ = editor.load_history(path);
        }
        Ok(Input { editor, history })
    }

    /// Returns the next entry, or `None` at the end of the input. Ctrl-C drops what has been typed.
    pub fn next(&mut self) -> Result<Option<Entry>> {
        let mut text = String::new();
        loop {
            match self.editor.readline(if text.is_empty() { "orq> " } else { "...> " }) {
                Ok(line) => text += &format!("{}\n", line.trim_start_matches('\u{feff}')),
                Err(ReadlineError::Interrupted) => text.clear(),
                Err(ReadlineError::Eof) => return Ok((!text.is_empty()).then_some(Entry::Sql(text))),
                Err(why) => return Err(Failure::invalid(format!("cannot read the input: {why}"))),
            }
            let entry = match text.trim().strip_prefix('\\') {
                Some(command) => parse_command(command),
                None => match completeness(&text) {
                    Completeness::Complete => Entry::Sql(text.clone()),
                    Completeness::Incomplete => continue,
                    Completeness::Blank => {
                        text.clear();
                        continue;
                    }
                },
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

fn parse_command(command: &str) -> Entry {
    let command = command.trim_end_matches(';');
    let (name, argument) = command.split_once(' ').unwrap_or((command, ""));
    Entry::Command { name: name.trim_end_matches(';').into(), argument: argument.trim().into() }
}

/// Whether the SQL that has been typed is ready to run.
#[derive(Debug, PartialEq)]
enum Completeness {
    /// There is nothing but space, comments and semicolons.
    Blank,
    Incomplete,
    Complete,
}

fn completeness(sql: &str) -> Completeness {
    let tokens = match tokenize(sql) {
        Ok(tokens) => tokens,
        Err(error) if is_cut_short(sql, &error) => return Completeness::Incomplete,
        // The parser will say what is wrong.
        Err(_) => return Completeness::Complete,
    };
    let tokens: Vec<&Token> = tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_))).collect();
    if tokens.iter().all(|token| **token == Token::SemiColon) {
        Completeness::Blank
    } else if tokens.last() == Some(&&Token::SemiColon) {
        Completeness::Complete
    } else {
        Completeness::Incomplete
    }
}

fn tokenize(sql: &str) -> std::result::Result<Vec<Token>, TokenizerError> {
    tokenizer(sql).tokenize()
}

/// Returns whether the tokenizer failed only because the text ends inside quotes or a comment.
///
/// Its error has no kind, so this tries whether more text makes a difference. A closing quote ends a string or a name,
/// and an open comment or dollar quote is reported at the end of the text, which moves. Any other error stays in place.
fn is_cut_short(sql: &str, error: &TokenizerError) -> bool {
    ['\'', '"'].into_iter().any(|quote| match tokenize(&format!("{sql}{quote}")) {
        Ok(_) => true,
        Err(later) => later.location != error.location,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_ends_at_a_semicolon_outside_quotes_and_comments() {
        for open in ["SELECT 1", "SELECT ';", "SELECT 1 -- ;", "SELECT /* ;", "SELECT \"a;", "SELECT 1; SELECT"] {
            assert_eq!(completeness(open), Completeness::Incomplete, "{open}");
        }
        assert_eq!(completeness("SELECT ';'; -- done\n"), Completeness::Complete);
        assert_eq!(completeness(" ; -- nothing\n"), Completeness::Blank);
    }

    #[test]
    fn every_kind_of_quote_and_comment_may_span_lines() {
        for open in ["'a''", "\"a\"\"", "E'a\\'", "U&'a", "N'a", "X'1", "$$a", "$tag$a$$", "/* /* */"] {
            assert_eq!(completeness(&format!("SELECT {open};\n")), Completeness::Incomplete, "{open}");
        }
    }

    #[test]
    fn an_error_that_no_further_line_can_mend_ends_the_statement() {
        for faulty in ["E'\\0'", "E'\\uZZZZ'", "U&'\\ZZZZ'"] {
            assert_eq!(completeness(&format!("SELECT {faulty};\n")), Completeness::Complete, "{faulty}");
        }
    }
}
