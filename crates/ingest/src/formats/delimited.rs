//! Cuts text into records and fields. General CSV readers hide what matters here: whether a field was quoted, empty
//! lines, and quotes that do not close.

use memchr::{memchr, memchr2, memchr3};

use super::scan::OnRecord;
use super::text::{BlockEnd, MAX_RECORD_BYTES, TextDecoder};
use crate::error::{FileLocation, IngestError};
use crate::record::{Cell, Record, TextSpan};

/// How much text a record takes up.
struct RecordLength {
    bytes: usize,
    lines: u64,
}

/// Streams the records of the text. With no `separator`, the text is in the `.tbl` form.
pub(super) fn scan(
    mut input: TextDecoder<'_>,
    separator: Option<u8>,
    location: &FileLocation,
    on_record: OnRecord<'_>,
) -> Result<(), IngestError> {
    let mut record = Record::default();
    let mut line = 1;
    let mut start = 0;
    loop {
        let (text, block_end) = input.advance(start).map_err(|why| location.unreadable(why))?;
        let ended = matches!(block_end, BlockEnd::Ended);
        start = 0;
        while start < text.len() {
            record.start(line);
            let Some(length) = cut_record(&text[start..], separator, ended, &mut record) else { break };
            if on_record(&mut record).is_break() {
                return Ok(());
            }
            start += length.bytes;
            line += length.lines;
        }
        let rest = &text[start..];
        let message = match block_end {
            BlockEnd::Ended if rest.is_empty() => return Ok(()),
            BlockEnd::Ended => format!("the quote that opens field {} is never closed", record.cells.len() + 1),
            BlockEnd::Malformed(message) => return Err(location.error(message).at_line(line + line_ends(rest))),
            BlockEnd::More if rest.len() <= MAX_RECORD_BYTES => continue,
            BlockEnd::More => format!("the row is longer than {} MB; is a quote never closed?", MAX_RECORD_BYTES >> 20),
        };
        return Err(location.error(message).at_line(line));
    }
}

/// Reads the first record of `text`, or returns `None` if it goes on past the end. `ended` says that no text follows.
fn cut_record(text: &str, separator: Option<u8>, ended: bool, record: &mut Record) -> Option<RecordLength> {
    let bytes = text.as_bytes();
    let stop = if separator.is_some() { memchr3(b'\n', b'\r', b'"', bytes) } else { memchr2(b'\n', b'\r', bytes) };
    let end = stop.unwrap_or(bytes.len());
    let line = match separator {
        Some(separator) if bytes.get(end) == Some(&b'"') => return cut_quoted_record(text, separator, ended, record),
        Some(_) => &text[..end],
        None => text[..end].strip_suffix('|').unwrap_or(&text[..end]),
    };
    let length = RecordLength { bytes: past_line_end(bytes, end, ended)?, lines: 1 };
    record.text.push_str(line);
    split(line.as_bytes(), separator.unwrap_or(b'|'), &mut record.cells);
    Some(length)
}

/// Returns the position after the line end at `end`, or `None` if the next block may continue it.
fn past_line_end(bytes: &[u8], end: usize, ended: bool) -> Option<usize> {
    match bytes[end..] {
        [] | [b'\r'] | [b'\r', b'\r'] if !ended => None,
        [] => Some(end),
        // A program that writes CRLF to a Windows text file doubles the CR.
        [b'\r', b'\r', b'\n', ..] => Some(end + 3),
        [b'\r', b'\n', ..] => Some(end + 2),
        _ => Some(end + 1),
    }
}

/// Splits a line that has no quotes. Fields are short, so comparing eight bytes at a time (SWAR) beats a call to
/// `memchr` for each field.
fn split(line: &[u8], separator: u8, cells: &mut Vec<Cell>) {
    const LOW_SEVEN: u64 = u64::from_le_bytes([0x7f; 8]);
    let mut start = 0;
    let mut cut = |end: usize| {
        cells.push(unquoted_cell(TextSpan { start, end }));
        start = end + 1;
    };
    let (words, rest) = line.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let differs = u64::from_le_bytes(*word) ^ u64::from_le_bytes([separator; 8]);
        // The top bit is set in each byte that equals the separator.
        let mut found = !(((differs & LOW_SEVEN) + LOW_SEVEN) | differs | LOW_SEVEN);
        while found != 0 {
            cut(index * 8 + found.trailing_zeros() as usize / 8);
            found &= found - 1;
        }
    }
    for (offset, byte) in rest.iter().enumerate() {
        if *byte == separator {
            cut(words.len() * 8 + offset);
        }
    }
    cut(line.len());
}

#[inline]
fn unquoted_cell(span: TextSpan) -> Cell {
    if span.is_empty() { Cell::Null } else { Cell::Unquoted(span) }
}

/// Reads a record that has a quote. A quote counts only at the start of a field, spaces aside. Elsewhere it is an inch
/// mark.
fn cut_quoted_record(text: &str, separator: u8, ended: bool, record: &mut Record) -> Option<RecordLength> {
    let bytes = text.as_bytes();
    let past_spaces =
        |at: usize| at + bytes[at..].iter().take_while(|byte| **byte == b' ' && separator != b' ').count();
    let field_end = |at: usize| {
        at + bytes[at..].iter().take_while(|byte| **byte != separator && !matches!(**byte, b'\n' | b'\r')).count()
    };
    let mut at = 0;
    let mut lines = 1;
    loop {
        let start = record.text.len();
        let opening = past_spaces(at);
        if bytes.get(opening) == Some(&b'"') {
            let closed = opening + 1 + unquote(&text[opening + 1..], &mut record.text)?;
            lines += line_ends(&text[opening..closed]);
            at = field_end(closed);
            if past_spaces(closed) != at {
                record.misquoted.get_or_insert(record.cells.len());
            }
            record.cells.push(Cell::Text(TextSpan { start, end: record.text.len() }));
        } else {
            let end = field_end(at);
            record.text.push_str(&text[at..end]);
            record.cells.push(unquoted_cell(TextSpan { start, end: record.text.len() }));
            at = end;
        }
        if bytes.get(at) != Some(&separator) {
            return Some(RecordLength { bytes: past_line_end(bytes, at, ended)?, lines });
        }
        at += 1;
    }
}

/// Copies up to the closing quote, and returns the position after it.
fn unquote(text: &str, out: &mut String) -> Option<usize> {
    let mut at = 0;
    loop {
        let quote = at + memchr(b'"', &text.as_bytes()[at..])?;
        let doubled = text.as_bytes().get(quote + 1) == Some(&b'"');
        out.push_str(&text[at..quote + usize::from(doubled)]);
        if !doubled {
            return Some(quote + 1);
        }
        at = quote + 2;
    }
}

fn line_ends(text: &str) -> u64 {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|at| !bytes[*at..].starts_with(b"\r\n")).count() as u64
}
