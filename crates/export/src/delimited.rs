//! Writes CSV and TSV. NULL is an empty field, and an empty string is `""`.

use std::convert::Infallible;

use orq_catalog::Value;

use crate::heading::Heading;
use crate::rows::Rows;

/// Gives `emit` the CSV text, some whole lines at a time. Unless `raw` is set, text that a spreadsheet would run as a
/// formula gets a leading `'`, which prevents formula injection.
pub fn csv<E>(
    columns: &[Heading],
    rows: Rows<'_>,
    raw: bool,
    emit: impl FnMut(&str) -> Result<(), E>,
) -> Result<(), E> {
    delimited(columns, rows, ',', raw, emit)?;
    Ok(())
}

/// Returns the notes on what [`csv`] writes. They are known first, so that a reader who stops early has them too.
pub fn csv_notes(columns: &[Heading], rows: Rows<'_>, raw: bool) -> Vec<String> {
    let guards_rows = !raw && columns.iter().any(|(_, ty)| ty.is_text());
    let rows = if guards_rows { rows } else { Rows::Whole(&[]) };
    let Ok(notes) = delimited(columns, rows, ',', raw, |_| Ok::<(), Infallible>(()));
    notes
}

pub(crate) fn delimited<E>(
    columns: &[Heading],
    rows: Rows<'_>,
    separator: char,
    raw: bool,
    mut emit: impl FnMut(&str) -> Result<(), E>,
) -> Result<Vec<String>, E> {
    let header: Vec<Value> = columns.iter().map(|(name, _)| name.as_str().into()).collect();
    let mut out = String::new();
    let mut guarded = push_line(&mut out, &header, separator, raw);
    emit(&out)?;
    for batch in rows.batches() {
        out.clear();
        for row in batch.iter() {
            guarded += push_line(&mut out, row, separator, raw);
        }
        emit(&out)?;
    }
    let mut notes = Vec::new();
    if guarded > 0 {
        let texts = if guarded == 1 { "1 text".to_owned() } else { format!("{guarded} texts") };
        notes.push(format!("{texts} that a spreadsheet would run as a formula got a leading '; --raw turns that off"));
    }
    Ok(notes)
}

/// Returns how many of the row's texts got a leading `'`.
fn push_line(out: &mut String, row: &[Value], separator: char, raw: bool) -> usize {
    let mut guarded = 0;
    for (index, value) in row.iter().enumerate() {
        if index > 0 {
            out.push(separator);
        }
        match value {
            Value::Null => {}
            Value::Text(text) if !raw && is_formula(text) => {
                guarded += 1;
                push_text(out, &format!("'{text}"));
            }
            Value::Text(text) => push_text(out, text),
            other => out.push_str(&other.to_string()),
        }
    }
    out.push('\n');
    guarded
}

/// Whether a spreadsheet would run the text. A sign followed only by digits and their punctuation is a phone number or
/// an amount, and calls nothing.
fn is_formula(text: &str) -> bool {
    let mut chars = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}').chars();
    match chars.next() {
        Some('=' | '@' | '＝' | '＠' | '＋' | '－') => true,
        Some('+' | '-') => !chars.all(|c| c.is_ascii_digit() || " ()-./,".contains(c)),
        _ => false,
    }
}

/// Quotes every separator that a reader might guess, since a split field could start a formula of its own.
fn push_text(out: &mut String, text: &str) {
    let is_special = |c: char| c.is_control() || matches!(c, ',' | ';' | '|' | '"' | '\u{feff}');
    if text.is_empty() || text.trim() != text || text.contains(is_special) {
        out.push('"');
        out.push_str(&text.replace('"', "\"\""));
        out.push('"');
    } else {
        out.push_str(text);
    }
}
