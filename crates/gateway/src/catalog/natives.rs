//! The functions that translated queries need and SQLite lacks.

use std::sync::{Arc, Mutex};

use orq_catalog::Value;
use orq_error::excerpt;
use regex_lite::{Regex, RegexBuilder};
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Null, Value as Stored, ValueRef};
use rusqlite::{Connection, Error};
use sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_COLUMN_ALIAS};

use super::{Change, stored, value};
use crate::server::lock;
use crate::types::{TEXT, Type};
use crate::{decode, encode};

const MAX_SERIES: i64 = 100_000;

type Native = fn(&Context<'_>) -> rusqlite::Result<Stored>;

/// Each is NULL if an argument is.
const NATIVES: &[(&str, i32, Native)] = &[
    ("fail", 1, |call| Err(fault(call.get(0)?))),
    ("quote_ident", 1, |call| Ok(quote_ident(&text(call, 0)).into())),
    ("bare_name", 1, |call| Ok(bare_name(&text(call, 0)).into())),
    ("type_named", 1, |call| Ok(Type::named(&text(call, 0)).map(|ty| ty.0).into())),
    ("format_type", 2, |call| Ok(Type(call.get(0)?).spelled(call.get(1)?).into())),
    ("to_text", 2, |call| Ok(encode::text(&text(call, 0).into(), Type(call.get(1)?)).into())),
    ("from_text", 2, |call| {
        let parsed = decode::parameter(text(call, 0).as_bytes(), Type(call.get(1)?), false);
        parsed.map(|value| stored(&value.flattened())).map_err(|it| fault(it.message.replacen("the parameter ", "", 1)))
    }),
    ("matches", 3, |call| {
        let ignores_case = call.get(2)?;
        let compile = |pattern: ValueRef<'_>| {
            RegexBuilder::new(&value(pattern, TEXT).to_string()).case_insensitive(ignores_case).build()
        };
        let pattern: Arc<Regex> = call.get_or_create_aux(1, compile)?;
        Ok(pattern.is_match(&text(call, 0)).into())
    }),
    ("series", 2, |call| match (call.get::<i64>(0)?, call.get::<i64>(1)?) {
        (first, last) if last.saturating_sub(first) < MAX_SERIES => {
            Ok(format!("{:?}", Vec::from_iter(first..=last)).into())
        }
        _ => Err(fault(format!("a series is past the limit of {MAX_SERIES} rows"))),
    }),
];

pub fn register(database: &Connection, changes: Arc<Mutex<Vec<Change>>>) -> rusqlite::Result<()> {
    for &(name, count, native) in NATIVES {
        database.create_scalar_function(name, count, FunctionFlags::SQLITE_UTF8, move |call| {
            if (0..call.len()).any(|at| call.get_raw(at) == ValueRef::Null) { Ok(Null.into()) } else { native(call) }
        })?;
    }
    database.create_scalar_function("set_config", 3, FunctionFlags::SQLITE_UTF8, move |call| {
        let setting: Option<String> = call.get(1)?;
        lock(&changes).push((text(call, 0).to_lowercase(), setting.clone(), call.get(2)?));
        Ok(setting)
    })?;
    database.pragma_update(None, "case_sensitive_like", true)
}

fn fault(message: String) -> Error {
    Error::UserFunctionError(excerpt(&message).into())
}

fn text(call: &Context<'_>, place: usize) -> String {
    match value(call.get_raw(place), TEXT) {
        Value::Text(text) => text,
        other => other.to_string(),
    }
}

pub fn quote_ident(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let keyword = ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).map(|place| ALL_KEYWORDS_INDEX[place]);
    match is_plain && !keyword.is_ok_and(|keyword| RESERVED_FOR_COLUMN_ALIAS.contains(&keyword)) {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

/// The last part of a name such as `public."Staff"`, as PostgreSQL reads it.
fn bare_name(written: &str) -> String {
    let mut name = String::new();
    let mut is_quoted = false;
    let mut chars = written.trim().chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' if is_quoted && chars.next_if_eq(&'"').is_some() => name.push(c),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => name.push(c),
            '.' => name.clear(),
            _ => name.push(c.to_ascii_lowercase()),
        }
    }
    name
}
