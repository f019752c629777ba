//! The functions that translated queries need and SQLite lacks.

use std::sync::{Arc, Mutex};

use orq_catalog::Value;
use orq_error::{excerpt, lock};
use regex_lite::{Regex, RegexBuilder};
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value as SqliteValue, ValueRef};
use rusqlite::{Connection, Error, Result};
use serde_json::Value as Json;

use super::names::{bare_name, name_parts, quote_ident, quote_literal};
use super::storage::{from_sqlite, to_sqlite};
use crate::clients::{Client, Clients};
use crate::protocol::types::{TEXT, Type};
use crate::protocol::{decode, encode};
use crate::settings::Assignment;

const MAX_SERIES: i64 = 100_000;
const MAX_FORMATTED_BYTES: usize = 1 << 24;

/// The arguments of one call of `set_config`.
pub struct SetConfigCall {
    pub assignment: Assignment,
    pub is_local: bool,
}

type Native = fn(&Context<'_>) -> Result<SqliteValue>;

pub fn register(database: &Connection, set_config_calls: Arc<Mutex<Vec<SetConfigCall>>>) -> Result<()> {
    // Each of these functions gives NULL if one of its arguments is NULL.
    let strict = |name: &str, arguments: i32, native: Native| {
        database.create_scalar_function(name, arguments, FunctionFlags::SQLITE_UTF8, move |call| {
            let has_null = (0..call.len()).any(|index| call.get_raw(index) == ValueRef::Null);
            if has_null { Ok(SqliteValue::Null) } else { native(call) }
        })
    };
    strict("fail", 1, |call| Err(failure(call.get(0)?)))?;
    strict("quote_ident", 1, |call| Ok(quote_ident(&text(call, 0)).into()))?;
    strict("bare_name", 1, |call| Ok(bare_name(&text(call, 0)).into()))?;
    strict("type_named", 1, |call| Ok(Type::named(&text(call, 0)).map(|ty| ty.0).into()))?;
    strict("format_type", 2, |call| Ok(Type(call.get(0)?).spelled(call.get(1)?).into()))?;
    strict("to_text", 2, |call| Ok(encode::text(&text(call, 0).into(), Type(call.get(1)?)).into()))?;
    strict("from_text", 2, from_text)?;
    strict("matches", 3, matches)?;
    strict("series", 2, series)?;
    strict("parse_ident", 1, |call| Ok(Json::from(name_parts(&text(call, 0))).to_string().into()))?;
    database.create_scalar_function("string_to_array", 2, FunctionFlags::SQLITE_UTF8, |call| string_to_array(call))?;
    database.create_scalar_function("format_text", -1, FunctionFlags::SQLITE_UTF8, |call| format_text(call))?;

    database.create_scalar_function("set_config", 3, FunctionFlags::SQLITE_UTF8, move |call| {
        let value: Option<String> = call.get(1)?;
        let assignment = Assignment { name: text(call, 0).to_lowercase(), value: value.clone() };
        lock(&set_config_calls).push(SetConfigCall { assignment, is_local: call.get(2)? });
        Ok(value)
    })?;
    database.pragma_update(None, "case_sensitive_like", true)
}

/// Adds the functions that stop a client by its id. Each returns whether there is such a client.
pub fn register_signals(database: &Connection, clients: &Arc<Clients>) -> Result<()> {
    let add = |name: &str, signal: fn(&Client)| {
        let clients = Arc::clone(clients);
        database.create_scalar_function(name, 1, FunctionFlags::SQLITE_UTF8, move |call| {
            let id: Option<i32> = call.get(0)?;
            let Some(client) = id.and_then(|id| clients.get(id)) else { return Ok(false) };
            signal(&client);
            Ok(true)
        })
    };
    add("cancel_client", Client::cancel)?;
    add("disconnect_client", Client::disconnect)
}

/// `from_text(text, type)` casts a text to the type with that OID.
fn from_text(call: &Context<'_>) -> Result<SqliteValue> {
    let written = text(call, 0);
    let ty = Type(call.get(1)?);
    let written = decode::utf8(written.as_bytes()).map_err(|error| failure(error.message))?;
    match decode::from_text(written, ty) {
        Some(value) => Ok(to_sqlite(&decode::flattened(&value))),
        None => Err(failure(decode::mismatch(written, ty))),
    }
}

/// `matches(text, pattern, ignores_case)` tests a regular expression, which SQLite caches between rows.
fn matches(call: &Context<'_>) -> Result<SqliteValue> {
    let ignores_case = call.get(2)?;
    let compile = |pattern: ValueRef<'_>| {
        RegexBuilder::new(&from_sqlite(pattern, TEXT).to_string()).case_insensitive(ignores_case).build()
    };
    let pattern: Arc<Regex> = call.get_or_create_aux(1, compile)?;
    Ok(pattern.is_match(&text(call, 0)).into())
}

/// `series(first, last)` gives the integers in that range as a JSON list.
fn series(call: &Context<'_>) -> Result<SqliteValue> {
    let first: i64 = call.get(0)?;
    let last: i64 = call.get(1)?;
    if last.saturating_sub(first) >= MAX_SERIES {
        return Err(failure(format!("a series is past the limit of {MAX_SERIES} rows")));
    }
    Ok(format!("{:?}", Vec::from_iter(first..=last)).into())
}

/// `string_to_array(text, delimiter)` gives a JSON list. A NULL delimiter splits the text into its characters.
fn string_to_array(call: &Context<'_>) -> Result<Option<String>> {
    let Some(whole) = optional_text(call, 0) else { return Ok(None) };
    let items = match optional_text(call, 1).as_deref() {
        _ if whole.is_empty() => Json::Array(Vec::new()),
        None => whole.chars().map(String::from).collect(),
        Some("") => Json::from(vec![whole]),
        Some(delimiter) => whole.split(delimiter).collect(),
    };
    Ok(Some(items.to_string()))
}

/// `format_text(pattern, ...)` is PostgreSQL's `format`, without widths and positions.
fn format_text(call: &Context<'_>) -> Result<Option<String>> {
    let Some(pattern) = optional_text(call, 0) else { return Ok(None) };
    let mut arguments = (1..call.len()).map(|index| optional_text(call, index));
    let mut next = || arguments.next().ok_or_else(|| failure("format has too few arguments".into()));
    let mut formatted = String::new();
    let mut rest = pattern.as_str();
    while let Some((plain, specifier)) = rest.split_once('%') {
        formatted += plain;
        formatted += &match specifier.chars().next() {
            Some('%') => "%".to_owned(),
            Some('s') => next()?.unwrap_or_default(),
            Some('I') => quote_ident(&next()?.ok_or_else(|| failure("NULL cannot be a name".into()))?),
            Some('L') => next()?.map_or("NULL".to_owned(), |text| quote_literal(&text)),
            _ => return Err(failure("format takes only %s, %I, %L and %%".into())),
        };
        if formatted.len() > MAX_FORMATTED_BYTES {
            return Err(failure("the result of format is too long".into()));
        }
        rest = &specifier[1..];
    }
    Ok(Some(formatted + rest))
}

fn optional_text(call: &Context<'_>, index: usize) -> Option<String> {
    (call.get_raw(index) != ValueRef::Null).then(|| text(call, index))
}

fn failure(message: String) -> Error {
    Error::UserFunctionError(excerpt(&message).into())
}

/// Returns an argument as text, whatever its type.
fn text(call: &Context<'_>, index: usize) -> String {
    match from_sqlite(call.get_raw(index), TEXT) {
        Value::Text(text) => text,
        other => other.to_string(),
    }
}
