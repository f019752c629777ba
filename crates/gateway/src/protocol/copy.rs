//! Encodes rows in the text, CSV and binary formats of `COPY`.

use std::collections::BTreeSet;

use orq_engine::Value;

use super::encode;
use super::types::Field;
use crate::error::Result;

/// The signature of the binary format, then no flags and no extension.
const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_TRAILER: [u8; 2] = (-1i16).to_be_bytes();

pub enum CopyFormat {
    Binary,
    Lines(Lines),
}

/// The text format, or with `quoting` CSV.
pub struct Lines {
    pub delimiter: char,
    pub null: String,
    pub has_header: bool,
    pub quoting: Option<Quoting>,
}

pub struct Quoting {
    pub quote: char,
    pub escape: char,
    /// The values of the columns at these positions are always quoted.
    pub forced: BTreeSet<usize>,
}

impl CopyFormat {
    /// Hands `send` the data of each message. Clients rely on PostgreSQL's framing: a message for each row, and the
    /// binary header in the same one as what follows it.
    pub fn encode<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a Vec<Value>>,
        fields: &[Field],
        mut send: impl FnMut(Vec<u8>) -> Result,
    ) -> Result {
        let CopyFormat::Lines(lines) = self else {
            let mut data = BINARY_HEADER.to_vec();
            for row in rows {
                data.extend((fields.len() as i16).to_be_bytes());
                for (value, field) in row.iter().zip(fields) {
                    encode::put(&mut data, value, field.ty, true)?;
                }
                send(std::mem::take(&mut data))?;
            }
            data.extend(BINARY_TRAILER);
            return send(data);
        };
        if lines.has_header {
            send(lines.line(fields.iter().map(|field| lines.cell(&field.name, false))))?;
        }
        for row in rows {
            let cells = row.iter().zip(fields).enumerate().map(|(position, (value, field))| {
                if value.is_null() {
                    return lines.null.clone();
                }
                let is_forced = lines.quoting.as_ref().is_some_and(|quoting| quoting.forced.contains(&position));
                let text = encode::text(value, field.ty);
                // Alone on a line, this text would end the data.
                lines.cell(&text, is_forced || (fields.len() == 1 && text == "\\."))
            });
            send(lines.line(cells))?;
        }
        Ok(())
    }
}

impl Lines {
    fn line(&self, cells: impl Iterator<Item = String>) -> Vec<u8> {
        (Vec::from_iter(cells).join(&self.delimiter.to_string()) + "\n").into_bytes()
    }

    fn cell(&self, text: &str, is_quoted: bool) -> String {
        let Some(Quoting { quote, escape, .. }) = self.quoting else { return self.escaped(text) };
        if !is_quoted && text != self.null && !text.contains([self.delimiter, quote, '\n', '\r']) {
            return text.to_owned();
        }
        let mut cell = String::from(quote);
        for c in text.chars() {
            if c == quote || c == escape {
                cell.push(escape);
            }
            cell.push(c);
        }
        cell.push(quote);
        cell
    }

    fn escaped(&self, text: &str) -> String {
        let mut cell = String::new();
        for c in text.chars() {
            match c {
                '\u{8}' => cell += "\\b",
                '\t' => cell += "\\t",
                '\n' => cell += "\\n",
                '\u{b}' => cell += "\\v",
                '\u{c}' => cell += "\\f",
                '\r' => cell += "\\r",
                _ if c == '\\' || c == self.delimiter => cell.extend(['\\', c]),
                _ => cell.push(c),
            }
        }
        cell
    }
}
