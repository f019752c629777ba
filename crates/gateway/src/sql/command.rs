//! Parses the statements that only change a connection: transactions, settings and cursors.

use crate::error::{PgError, Result};
use crate::settings::Assignment;
use crate::sqlstate;

/// Where a command's name is optional, `None` stands for `ALL`.
#[derive(Debug, PartialEq)]
pub enum Command {
    Begin(Vec<Assignment>),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Set {
        assignments: Vec<Assignment>,
        is_local: bool,
    },
    Reset(Option<String>),
    Show(Option<String>),
    Deallocate(Option<String>),
    Close(Option<String>),
    DiscardAll,
    Declare {
        cursor: String,
        is_held: bool,
        /// The query begins after this many words.
        query_at: usize,
    },
    Fetch {
        cursor: String,
        rows: usize,
        /// `FETCH` sends the rows, and `MOVE` only skips them.
        is_shown: bool,
    },
    /// Its words are not enough to parse it, so the module `copy` does.
    Copy,
    /// The command has no effect, and is answered with this tag.
    Ignored(&'static str),
}

impl Command {
    /// Returns `None` if the words are no such command.
    pub fn parse(words: &[String]) -> Result<Option<Command>> {
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let unless_all = |name: String| (name != "all").then_some(name);
        Ok(Some(match words[..] {
            ["begin", "work" | "transaction", ref modes @ ..]
            | ["begin", ref modes @ ..]
            | ["start", "transaction", ref modes @ ..] => Command::Begin(transaction_modes(modes, "")?),
            ["commit" | "end"] | ["commit" | "end", "work" | "transaction"] => Command::Commit,
            ["rollback" | "abort"] | ["rollback" | "abort", "work" | "transaction"] => Command::Rollback,
            ["rollback", .., "to", name] | ["rollback", .., "to", "savepoint", name] => {
                Command::RollbackTo(name.into())
            }
            ["savepoint", name] => Command::Savepoint(name.into()),
            ["release", name] | ["release", "savepoint", name] => Command::Release(name.into()),
            ["set", "session", "characteristics", "as", "transaction", ref modes @ ..] => {
                Command::Set { assignments: transaction_modes(modes, "default_")?, is_local: false }
            }
            ["set", "transaction", ref modes @ ..] => {
                Command::Set { assignments: transaction_modes(modes, "")?, is_local: true }
            }
            ["set", "session" | "local", ref rest @ ..] | ["set", ref rest @ ..] => {
                Command::Set { assignments: vec![assignment(rest)?], is_local: words.get(1) == Some(&"local") }
            }
            ["reset", _, ..] => Command::Reset(unless_all(setting_name(&words[1..]))),
            ["show", _, ..] => Command::Show(unless_all(setting_name(&words[1..]))),
            ["deallocate", name] | ["deallocate", "prepare", name] => Command::Deallocate(unless_all(name.into())),
            ["close", name] => Command::Close(unless_all(name.into())),
            ["discard", "all"] => Command::DiscardAll,
            ["discard", "plans" | "sequences" | "temp" | "temporary"] => Command::Ignored("DISCARD"),
            ["unlisten", _] => Command::Ignored("UNLISTEN"),
            ["declare", cursor, ref rest @ ..] => declaration(cursor, rest)?,
            [verb @ ("fetch" | "move"), ref count @ .., "from" | "in", cursor]
            | [verb @ ("fetch" | "move"), ref count @ .., cursor] => {
                Command::Fetch { cursor: cursor.into(), rows: rows_to_fetch(count)?, is_shown: verb == "fetch" }
            }
            ["copy", ..] => Command::Copy,
            [verb @ ("prepare" | "execute"), ..] => {
                let message = format!("{} is not supported", verb.to_uppercase());
                return Err(PgError::new(sqlstate::FEATURE_NOT_SUPPORTED, message).hint("use the driver's parameters"));
            }
            _ => return Ok(None),
        }))
    }

    /// Returns the command tag, which tells the client that the command is done.
    pub fn tag(&self) -> &'static str {
        match self {
            Command::Begin(_) => "BEGIN",
            Command::Commit => "COMMIT",
            Command::Rollback | Command::RollbackTo(_) => "ROLLBACK",
            Command::Savepoint(_) => "SAVEPOINT",
            Command::Release(_) => "RELEASE",
            Command::Set { .. } => "SET",
            Command::Reset(_) => "RESET",
            Command::Show(_) => "SHOW",
            Command::Deallocate(Some(_)) => "DEALLOCATE",
            Command::Deallocate(None) => "DEALLOCATE ALL",
            Command::Close(_) => "CLOSE CURSOR",
            Command::DiscardAll => "DISCARD ALL",
            Command::Declare { .. } => "DECLARE CURSOR",
            Command::Fetch { is_shown: true, .. } => "FETCH",
            Command::Fetch { .. } => "MOVE",
            Command::Copy => "COPY",
            Command::Ignored(tag) => tag,
        }
    }

    /// Returns whether the command may follow an error in a transaction.
    pub fn ends_failure(&self) -> bool {
        matches!(self, Command::Commit | Command::Rollback | Command::RollbackTo(_))
    }
}

fn expected(what: &str) -> PgError {
    PgError::new(sqlstate::SYNTAX_ERROR, format!("syntax error: expected {what}"))
}

fn setting_name(words: &[&str]) -> String {
    match words {
        ["time", "zone"] => "timezone".to_owned(),
        ["transaction", "isolation", "level"] => "transaction_isolation".to_owned(),
        ["session", "authorization"] => "session_authorization".to_owned(),
        _ => words.concat().to_lowercase(),
    }
}

fn assignment(words: &[&str]) -> Result<Assignment> {
    let (name, value) = match (words, words.iter().position(|word| matches!(*word, "=" | "to"))) {
        (_, Some(at)) => (setting_name(&words[..at]), &words[at + 1..]),
        (["time", "zone", value @ ..], _) => ("timezone".to_owned(), value),
        (["names", value @ ..], _) => ("client_encoding".to_owned(), value),
        (["schema", value @ ..], _) => ("search_path".to_owned(), value),
        _ => (String::new(), words),
    };
    if name.is_empty() || value.is_empty() {
        return Err(expected("SET name = value"));
    }
    if value == ["default"] {
        return Ok(Assignment { name, value: None });
    }
    let value = value.iter().map(|word| if *word == "," { ", " } else { word }).collect();
    Ok(Assignment { name, value: Some(value) })
}

/// Reads the modes of a transaction as assignments to the settings whose names begin with `prefix`.
fn transaction_modes(mut words: &[&str], prefix: &str) -> Result<Vec<Assignment>> {
    let isolation = |level: String| Assignment { name: format!("{prefix}transaction_isolation"), value: Some(level) };
    let mut assignments = Vec::new();
    loop {
        words = match words {
            [] => return Ok(assignments),
            ["isolation", "level", level @ "serializable", rest @ ..] => {
                assignments.push(isolation(level.to_string()));
                rest
            }
            ["isolation", "level", first @ ("read" | "repeatable"), second, rest @ ..] => {
                assignments.push(isolation(format!("{first} {second}")));
                rest
            }
            ["read", "only" | "write", rest @ ..] | ["not" | "deferrable" | ",", rest @ ..] => rest,
            _ => return Err(expected("an isolation level, READ ONLY or READ WRITE")),
        };
    }
}

fn declaration(cursor: &str, rest: &[&str]) -> Result<Command> {
    let options = match rest.iter().position(|word| *word == "for") {
        Some(end) if end + 1 < rest.len() => &rest[..end],
        _ => return Err(expected("DECLARE name CURSOR FOR query")),
    };
    if options.contains(&"binary") {
        return Err(PgError::new(sqlstate::FEATURE_NOT_SUPPORTED, "a BINARY cursor is not supported"));
    }
    Ok(Command::Declare { cursor: cursor.into(), is_held: options.contains(&"with"), query_at: options.len() + 3 })
}

fn rows_to_fetch(count: &[&str]) -> Result<usize> {
    let rows = match count {
        [] | ["next" | "forward"] => Some(1),
        ["all"] | ["forward", "all"] => Some(usize::MAX),
        [rows] | ["forward", rows] => rows.parse().ok(),
        _ => None,
    };
    rows.ok_or_else(|| PgError::new(sqlstate::FEATURE_NOT_SUPPORTED, "a cursor only moves forward"))
}
