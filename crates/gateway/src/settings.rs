//! A connection's settings. Three have an effect, and the rest are there because clients ask for them.

use std::collections::BTreeMap;
use std::time::Duration;

use orq_catalog::closest;
use orq_error::excerpt;

use crate::fault::{BAD_VALUE, Fault, Result};

/// The release of PostgreSQL whose catalog is imitated.
pub const VERSION: &str = "15.0";
pub const MAX_JOIN_ROWS: &str = "max_join_rows";
const TIMEOUT: &str = "statement_timeout";
const MESSAGES: &str = "client_min_messages";

#[derive(Clone, Copy)]
enum Rule {
    Fixed,
    Free,
    /// The new value is in lower case.
    If(fn(&str) -> bool, &'static str),
}

/// Each one's name, first value and rule, and whether the client is told of changes.
const KNOWN: &[(&str, &str, Rule, bool)] = &[
    (MAX_JOIN_ROWS, "default", Rule::If(|it| it == "default" || rows(it).is_some(), "a count below 2^32"), false),
    (TIMEOUT, "0", Rule::If(|it| duration(it).is_some(), "milliseconds, or a time such as 30s"), false),
    (MESSAGES, "notice", Rule::Free, false),
    ("application_name", "", Rule::Free, true),
    ("client_encoding", "UTF8", Rule::If(is_utf8, "UTF8"), true),
    ("DateStyle", "ISO, MDY", Rule::If(|it| it.starts_with("iso"), "ISO"), true),
    ("default_table_access_method", "heap", Rule::Free, false),
    ("default_transaction_isolation", "read committed", Rule::Free, false),
    ("default_transaction_read_only", "off", Rule::Free, true),
    ("extra_float_digits", "1", Rule::Free, false),
    ("idle_in_transaction_session_timeout", "0", Rule::Free, false),
    ("in_hot_standby", "off", Rule::Fixed, true),
    ("integer_datetimes", "on", Rule::Fixed, true),
    ("IntervalStyle", "postgres", Rule::Free, true),
    ("is_superuser", "off", Rule::Fixed, true),
    ("jit", "off", Rule::Free, false),
    ("lc_collate", "C", Rule::Fixed, false),
    ("lock_timeout", "0", Rule::Free, false),
    ("max_identifier_length", "63", Rule::Fixed, false),
    ("max_index_keys", "32", Rule::Fixed, false),
    ("search_path", "public", Rule::Free, false),
    ("server_encoding", "UTF8", Rule::Fixed, true),
    ("server_version", VERSION, Rule::Fixed, true),
    ("server_version_num", "150000", Rule::Fixed, false),
    // Under `off`, a client would quote its strings in a way that is read differently here.
    ("standard_conforming_strings", "on", Rule::If(|it| it == "on" || it == "true", "on"), true),
    ("TimeZone", "UTC", Rule::Free, true),
    ("transaction_isolation", "read committed", Rule::Free, false),
    ("transaction_read_only", "off", Rule::Free, false),
];

/// By their names in lower case.
#[derive(Clone)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Takes the parameters of the startup message, and the `-c name=value` in its `options`.
    pub fn at_startup(parameters: &BTreeMap<String, String>) -> Result<Settings> {
        let first_values = KNOWN.iter().map(|(name, value, ..)| (name.to_lowercase(), value.to_string()));
        let mut settings = Settings(first_values.collect());
        for (name, value) in parameters.iter().filter(|(name, _)| is_known(name)) {
            let outcome = settings.set(&name.to_lowercase(), value);
            // No client misreads an ISO date, so its own style may yield to the one that the gateway reports.
            if !name.eq_ignore_ascii_case("DateStyle") {
                outcome?;
            }
        }
        let options = parameters.get("options").map_or("", String::as_str).split_whitespace();
        for (name, value) in options.filter_map(|option| option.split_once('=')) {
            let name = name.strip_prefix("--").or(name.strip_prefix("-c")).unwrap_or(name);
            settings.set(&name.to_lowercase().replace('-', "_"), value)?;
        }
        Ok(settings)
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result {
        let value = match KNOWN.iter().find(|known| known.0.eq_ignore_ascii_case(name)) {
            Some((_, _, Rule::Fixed, _)) => return Err(Fault::new("55P02", format!("{name} cannot be changed"))),
            Some((_, _, Rule::If(allows, wanted), _)) if !allows(&value.to_lowercase()) => {
                return Err(Fault::new(BAD_VALUE, format!("{name} must be {wanted}, not `{}`", excerpt(value))));
            }
            // All that is allowed means the same.
            Some((_, first, Rule::If(..), true)) => first,
            _ => value,
        };
        self.0.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    pub fn restore(&mut self, name: &str, first: &Settings) {
        self.0.remove(name);
        self.0.extend(first.0.get(name).map(|value| (name.to_owned(), value.clone())));
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        self.0.get(name).map(String::as_str).ok_or_else(|| Fault::missing("42704", "setting", name))
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Those that the client must be told of.
    pub fn reported(&self) -> Vec<(&'static str, String)> {
        let reported = KNOWN.iter().filter(|known| known.3).map(|known| known.0);
        reported.filter_map(|name| Some((name, self.0.get(&name.to_lowercase())?.clone()))).collect()
    }

    pub fn max_join_rows(&self) -> Option<u32> {
        rows(self.0.get(MAX_JOIN_ROWS)?)
    }

    pub fn timeout(&self) -> Option<Duration> {
        duration(&self.0.get(TIMEOUT)?.to_lowercase()).filter(|timeout| !timeout.is_zero())
    }

    pub fn wants_notices(&self) -> bool {
        !self.0.get(MESSAGES).is_some_and(|least| matches!(&*least.to_lowercase(), "warning" | "error"))
    }
}

fn is_known(name: &str) -> bool {
    KNOWN.iter().any(|known| known.0.eq_ignore_ascii_case(name))
}

/// PostgreSQL reads only the letters and digits of an encoding's name. `SQL_ASCII` asks for the server's own.
fn is_utf8(encoding: &str) -> bool {
    let name: String = encoding.chars().filter(char::is_ascii_alphanumeric).collect();
    ["utf8", "unicode", "sqlascii"].contains(&name.as_str())
}

/// What to tell a client that sets a name which is not known.
pub fn remark(name: &str) -> Option<String> {
    let near = closest(name, KNOWN.iter().map(|known| known.0)).map(|near| format!("; did you mean {near}?"));
    (!is_known(name)).then(|| format!("{} has no effect here{}", excerpt(name), near.unwrap_or_default()))
}

fn rows(text: &str) -> Option<u32> {
    text.replace('_', "").parse().ok()
}

fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let units = [("", 0.001), ("ms", 0.001), ("s", 1.0), ("min", 60.0), ("h", 3600.0), ("d", 86_400.0)];
    let (_, seconds) = units.into_iter().find(|(known, _)| *known == unit.trim())?;
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds).ok()
}
