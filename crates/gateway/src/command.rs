//! The statements that only change a connection.

use crate::fault::{Fault, NOT_SUPPORTED, Result, SYNTAX};

/// Settings, each with its new value, or `None` for its first one.
pub type Changes = Vec<(String, Option<String>)>;

#[derive(Debug, PartialEq)]
pub enum Command {
    Begin(Changes),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Set {
        changes: Changes,
        is_local: bool,
    },
    /// `None` is all, here and below.
    Reset(Option<String>),
    Show(Option<String>),
    Deallocate(Option<String>),
    Close(Option<String>),
    DiscardAll,
    /// The query begins after so many words.
    Declare {
        cursor: String,
        is_held: bool,
        query_at: usize,
    },
    Fetch {
        cursor: String,
        rows: usize,
        is_shown: bool,
    },
    /// There is nothing to do, but to answer with this tag.
    Ignored(&'static str),
}

impl Command {
    /// `None` if it is no such statement.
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
                Command::Set { changes: transaction_modes(modes, "default_")?, is_local: false }
            }
            ["set", "transaction", ref modes @ ..] => {
                Command::Set { changes: transaction_modes(modes, "")?, is_local: true }
            }
            ["set", "session" | "local", ref rest @ ..] | ["set", ref rest @ ..] => {
                Command::Set { changes: vec![assignment(rest)?], is_local: words.get(1) == Some(&"local") }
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
            [verb @ ("prepare" | "execute" | "copy"), ..] => {
                let hint = if verb == "copy" { "psql --csv writes CSV" } else { "use the driver's parameters" };
                return Err(Fault::new(NOT_SUPPORTED, format!("{} is not supported", verb.to_uppercase())).hint(hint));
            }
            _ => return Ok(None),
        }))
    }

    /// What the client is told when it is done.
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
            Command::Ignored(tag) => tag,
        }
    }

    /// Whether it may follow an error in a transaction.
    pub fn ends_failure(&self) -> bool {
        matches!(self, Command::Commit | Command::Rollback | Command::RollbackTo(_))
    }
}

fn expected(what: &str) -> Fault {
    Fault::new(SYNTAX, format!("syntax error: expected {what}"))
}

fn setting_name(words: &[&str]) -> String {
    match words {
        ["time", "zone"] => "timezone".to_owned(),
        ["transaction", "isolation", "level"] => "transaction_isolation".to_owned(),
        ["session", "authorization"] => "session_authorization".to_owned(),
        _ => words.concat().to_lowercase(),
    }
}

fn assignment(words: &[&str]) -> Result<(String, Option<String>)> {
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
    let spaced = value.iter().map(|word| if *word == "," { ", " } else { word });
    Ok((name, (value != ["default"]).then(|| spaced.collect())))
}

fn transaction_modes(mut words: &[&str], prefix: &str) -> Result<Changes> {
    let mut changes = Vec::new();
    loop {
        words = match words {
            [] => return Ok(changes),
            ["isolation", "level", level @ "serializable", rest @ ..] => {
                changes.push((format!("{prefix}transaction_isolation"), Some(level.to_string())));
                rest
            }
            ["isolation", "level", first @ ("read" | "repeatable"), second, rest @ ..] => {
                changes.push((format!("{prefix}transaction_isolation"), Some(format!("{first} {second}"))));
                rest
            }
            ["read", "only" | "write", rest @ ..] | ["not" | "deferrable" | ",", rest @ ..] => rest,
            _ => return Err(expected("an isolation level, READ ONLY or READ WRITE")),
        };
    }
}

fn declaration(cursor: &str, rest: &[&str]) -> Result<Command> {
    let end = rest.iter().position(|word| *word == "for").filter(|end| end + 1 < rest.len());
    let options = &rest[..end.ok_or_else(|| expected("DECLARE name CURSOR FOR query"))?];
    if options.contains(&"binary") {
        return Err(Fault::new(NOT_SUPPORTED, "a BINARY cursor is not supported"));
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
    rows.ok_or_else(|| Fault::new(NOT_SUPPORTED, "a cursor only moves forward"))
}
