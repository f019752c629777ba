//! Reads JSON lines, which have an object on each line, whose keys are the columns.

use std::collections::HashMap;
use std::fmt;
use std::ops::ControlFlow;

use orq_error::{escape_controls, excerpt};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::scan::OnRecord;
use super::text::{BlockEnd, MAX_RECORD_BYTES, TextDecoder};
use crate::error::{FileLocation, IngestError};
use crate::record::{Cell, Record};

const MAX_KEYS: usize = 1 << 14;

/// Every key of the file, with its field. A line may lack any of them, so this takes a pass of its own.
pub(super) struct JsonKeys(HashMap<String, usize>);

impl JsonKeys {
    pub fn find(input: TextDecoder<'_>, location: &FileLocation) -> Result<Self, IngestError> {
        let mut keys = HashMap::new();
        each_object(input, location, &mut |_, members| {
            for (key, _) in members {
                let field = keys.len();
                keys.entry(key).or_insert(field);
            }
            if keys.len() > MAX_KEYS {
                return Err(format!("the objects have more than the limit of {MAX_KEYS} different keys"));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(Self(keys))
    }

    pub fn header(&self) -> Record {
        let mut names = Vec::from_iter(&self.0);
        names.sort_by_key(|(_, field)| **field);
        Record::of_names(names.into_iter().map(|(name, _)| name))
    }
}

pub(super) fn scan(
    input: TextDecoder<'_>,
    keys: &JsonKeys,
    location: &FileLocation,
    on_record: OnRecord<'_>,
) -> Result<(), IngestError> {
    let mut record = Record::default();
    let mut last_seen_on = vec![0; keys.0.len()];
    each_object(input, location, &mut |line, members| {
        record.start(line);
        record.cells.resize(keys.0.len(), Cell::Null);
        for (key, value) in members {
            let field = *keys.0.get(&key).ok_or("the file changed while it was read")?;
            if last_seen_on[field] == line {
                return Err(format!("the object has the key '{}' twice", excerpt(&key)));
            }
            last_seen_on[field] = line;
            record.cells[field] = cell(value.get(), &mut record);
        }
        Ok(on_record(&mut record))
    })
}

/// Makes a cell of a JSON value. A number keeps the digits that were written, which a float would not.
fn cell(json: &str, record: &mut Record) -> Cell {
    match json.as_bytes().first() {
        Some(b'n') | None => Cell::Null,
        Some(b't') => Cell::Boolean(true),
        Some(b'f') => Cell::Boolean(false),
        Some(b'"') => match serde_json::from_str::<String>(json) {
            Ok(text) => Cell::Text(record.store_text(&text)),
            Err(_) => record.unreadable("the string has an escape that is no character"),
        },
        Some(b'[' | b'{') => record.unreadable("it is nested: a list or an object, which no column can hold"),
        Some(_) => Cell::Numeral(record.store_text(json)),
    }
}

type Members<'a> = Vec<(String, &'a RawValue)>;
type OnObject<'a> = &'a mut dyn FnMut(u64, Members<'_>) -> Result<ControlFlow<()>, String>;

fn each_object(
    mut input: TextDecoder<'_>,
    location: &FileLocation,
    on_object: OnObject<'_>,
) -> Result<(), IngestError> {
    let mut line = 1;
    let mut used = 0;
    loop {
        let (text, block_end) = input.advance(used).map_err(|why| location.unreadable(why))?;
        used = match block_end {
            BlockEnd::Ended => text.len(),
            _ => text.rfind('\n').map_or(0, |end| end + 1),
        };
        for json in text[..used].lines() {
            if !json.trim().is_empty() {
                let located = |why| location.error(why).at_line(line);
                let members = parse_members(json).map_err(located)?;
                if on_object(line, members).map_err(located)?.is_break() {
                    return Ok(());
                }
            }
            line += 1;
        }
        let message = match block_end {
            BlockEnd::Ended => return Ok(()),
            BlockEnd::Malformed(message) => message,
            BlockEnd::More if text.len() - used <= MAX_RECORD_BYTES => continue,
            BlockEnd::More => format!("the line is longer than {} MB", MAX_RECORD_BYTES >> 20),
        };
        return Err(location.error(message).at_line(line));
    }
}

/// Returns an object's members in their order and with repeated keys, both of which a map would lose.
fn parse_members(json: &str) -> Result<Members<'_>, String> {
    struct InOrder;

    impl<'de> Visitor<'de> for InOrder {
        type Value = Members<'de>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::new();
            while let Some(member) = map.next_entry()? {
                members.push(member);
            }
            Ok(members)
        }
    }

    let mut parser = serde_json::Deserializer::from_str(json);
    let members = parser.deserialize_map(InOrder).map_err(not_an_object)?;
    parser.end().map_err(not_an_object)?;
    Ok(members)
}

fn not_an_object(error: serde_json::Error) -> String {
    // The parser sees one line at a time, so its line number would mislead.
    let why = error.to_string().replace(" at line 1 column ", " at byte ");
    format!("each line must be one JSON object: {}", escape_controls(&why))
}
