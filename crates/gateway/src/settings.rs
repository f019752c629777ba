//! A connection's settings. The engine's own and two more have an effect, and the rest are there because clients ask for them.

use std::collections::BTreeMap;
use std::time::Duration;

use orq_catalog::closest;
use orq_error::excerpt;
use orq_planner::Setting;

use crate::error::{PgError, Result};
use crate::sqlstate;

/// The release of PostgreSQL whose catalog is imitated.
pub const VERSION: &str = "15.0";
const DEFAULT: &str = "default";
const STATEMENT_TIMEOUT: &str = "statement_timeout";
const CLIENT_MIN_MESSAGES: &str = "client_min_messages";

/// A setting that the gateway knows.
struct Definition {
    name: &'static str,
    default: &'static str,
    rule: Rule,
    /// The client is told of each change to a reported setting.
    is_reported: bool,
}

/// The values that a setting may take.
#[derive(Clone, Copy)]
enum Rule {
    Fixed,
    Free,
    /// The engine checks the value, and is given it before each query.
    OfEngine,
    /// `allows` gets the new value in lower case, and `expected` describes the values that pass.
    Checked {
        allows: fn(&str) -> bool,
        expected: &'static str,
    },
}

const fn unreported(name: &'static str, default: &'static str, rule: Rule) -> Definition {
    Definition { name, default, rule, is_reported: false }
}

const fn reported(name: &'static str, default: &'static str, rule: Rule) -> Definition {
    Definition { name, default, rule, is_reported: true }
}

const fn checked(allows: fn(&str) -> bool, expected: &'static str) -> Rule {
    Rule::Checked { allows, expected }
}

const KNOWN: &[Definition] = &[
    unreported(Setting::MAX_JOIN_ROWS, DEFAULT, Rule::OfEngine),
    unreported(Setting::EPSILON, DEFAULT, Rule::OfEngine),
    unreported(Setting::MAX_ROWS_PER_PERSON, DEFAULT, Rule::OfEngine),
    unreported(Setting::REQUIRE_ALL_OWNERS, DEFAULT, Rule::OfEngine),
    unreported(
        STATEMENT_TIMEOUT,
        "0",
        checked(|value| parse_duration(value).is_some(), "milliseconds, or a time such as 30s"),
    ),
    unreported(CLIENT_MIN_MESSAGES, "notice", Rule::Free),
    reported("application_name", "", Rule::Free),
    reported("client_encoding", "UTF8", checked(is_utf8, "UTF8")),
    reported("DateStyle", "ISO, MDY", checked(|value| value.starts_with("iso"), "ISO")),
    unreported("default_table_access_method", "heap", Rule::Free),
    unreported("default_transaction_isolation", "read committed", Rule::Free),
    reported("default_transaction_read_only", "off", Rule::Free),
    unreported("extra_float_digits", "1", Rule::Free),
    unreported("idle_in_transaction_session_timeout", "0", Rule::Free),
    reported("in_hot_standby", "off", Rule::Fixed),
    reported("integer_datetimes", "on", Rule::Fixed),
    reported("IntervalStyle", "postgres", Rule::Free),
    reported("is_superuser", "off", Rule::Fixed),
    unreported("jit", "off", Rule::Free),
    unreported("lc_collate", "C", Rule::Fixed),
    unreported("lock_timeout", "0", Rule::Free),
    unreported("max_identifier_length", "63", Rule::Fixed),
    unreported("max_index_keys", "32", Rule::Fixed),
    unreported("search_path", "public", Rule::Free),
    reported("server_encoding", "UTF8", Rule::Fixed),
    reported("server_version", VERSION, Rule::Fixed),
    unreported("server_version_num", "150000", Rule::Fixed),
    // Under `off`, a client would quote its strings in a way that is read differently here.
    reported("standard_conforming_strings", "on", checked(|value| value == "on" || value == "true", "on")),
    reported("TimeZone", "UTC", Rule::Free),
    unreported("transaction_isolation", "read committed", Rule::Free),
    unreported("transaction_read_only", "off", Rule::Free),
];

/// A change to one setting.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub name: String,
    /// `None` restores the value that the connection began with.
    pub value: Option<String>,
}

/// The values of settings, under their names in lower case.
#[derive(Clone)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Takes the parameters of the startup message, and the `-c name=value` in its `options`.
    pub fn at_startup(parameters: &BTreeMap<String, String>) -> Result<Settings> {
        let defaults = KNOWN.iter().map(|known| (known.name.to_lowercase(), known.default.to_owned()));
        let mut settings = Settings(defaults.collect());
        for (name, value) in parameters {
            if definition(name).is_none() {
                continue;
            }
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

    pub fn set(&mut self, name: &str, mut value: &str) -> Result {
        if let Some(known) = definition(name) {
            match known.rule {
                Rule::Fixed => {
                    return Err(PgError::new(sqlstate::CANT_CHANGE_RUNTIME_PARAM, format!("{name} cannot be changed")));
                }
                Rule::Checked { allows, expected } if !allows(&value.to_lowercase()) => {
                    let message = format!("{name} must be {expected}, not `{}`", excerpt(value));
                    return Err(PgError::new(sqlstate::INVALID_PARAMETER_VALUE, message));
                }
                Rule::OfEngine if value.eq_ignore_ascii_case(DEFAULT) => value = DEFAULT,
                Rule::OfEngine => {
                    Setting::new(known.name, Some(value))
                        .map_err(|error| PgError::new(sqlstate::INVALID_PARAMETER_VALUE, error.message))?;
                }
                // Every value that such a setting allows means the same as its default.
                Rule::Checked { .. } if known.is_reported => value = known.default,
                Rule::Checked { .. } | Rule::Free => {}
            }
        }
        self.0.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    /// Gives a setting the value that it has in `initial`, or removes it if it has none there.
    pub fn restore(&mut self, name: &str, initial: &Settings) {
        self.0.remove(name);
        if let Some(value) = initial.0.get(name) {
            self.0.insert(name.to_owned(), value.clone());
        }
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        let value = self.0.get(name).map(String::as_str);
        value.ok_or_else(|| PgError::missing(sqlstate::UNDEFINED_OBJECT, "setting", name))
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Returns the names and values of the settings that the client must be told of.
    pub fn reported(&self) -> Vec<(&'static str, String)> {
        let mut reported = Vec::new();
        for known in KNOWN.iter().filter(|known| known.is_reported) {
            if let Some(value) = self.0.get(&known.name.to_lowercase()) {
                reported.push((known.name, value.clone()));
            }
        }
        reported
    }

    /// Returns the statements that give a session of the engine these settings.
    pub fn for_engine(&self) -> String {
        let mut sql = "RESET ALL;".to_owned();
        for name in Setting::NAMES {
            if let Some(value) = self.0.get(name).filter(|value| *value != DEFAULT) {
                // The value has been checked to be a number or a word, perhaps in quotes.
                sql += &format!(" SET {name} = '{}';", value.trim_matches('\''));
            }
        }
        sql
    }

    pub fn timeout(&self) -> Option<Duration> {
        parse_duration(&self.0.get(STATEMENT_TIMEOUT)?.to_lowercase()).filter(|timeout| !timeout.is_zero())
    }

    pub fn wants_notices(&self) -> bool {
        !self.0.get(CLIENT_MIN_MESSAGES).is_some_and(|least| matches!(&*least.to_lowercase(), "warning" | "error"))
    }
}

fn definition(name: &str) -> Option<&'static Definition> {
    KNOWN.iter().find(|known| known.name.eq_ignore_ascii_case(name))
}

/// PostgreSQL reads only the letters and digits of an encoding's name. `SQL_ASCII` asks for the server's own.
pub fn is_utf8(encoding: &str) -> bool {
    let name: String = encoding.chars().filter(char::is_ascii_alphanumeric).collect();
    ["utf8", "unicode", "sqlascii"].contains(&name.as_str())
}

/// Returns the notice for a client that sets `name`, if the gateway does not know that setting.
pub fn notice_if_unknown(name: &str) -> Option<String> {
    if definition(name).is_some() {
        return None;
    }
    let suggestion = closest(name, KNOWN.iter().map(|known| known.name)).map(|near| format!("; did you mean {near}?"));
    Some(format!("{} has no effect here{}", excerpt(name), suggestion.unwrap_or_default()))
}

fn parse_duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit_seconds = match unit.trim() {
        "" | "ms" => 0.001,
        "s" => 1.0,
        "min" => 60.0,
        "h" => 3600.0,
        "d" => 86_400.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * unit_seconds).ok()
}
