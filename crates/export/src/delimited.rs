//! Writes CSV and TSV. NULL is an empty field, and an empty string is `""`.

use orq_catalog::Value;

use crate::heading::Heading;

/// Returns the CSV text and notes on it. Unless `raw` is set, text that a spreadsheet would run as a formula gets a
/// leading `'`, which prevents formula injection.
pub fn csv(columns: &[Heading], rows: &[Vec<Value>], raw: bool) -> (String, Vec<String>) {
    delimited(columns, rows, ',', raw)
}

pub(crate) fn delimited(columns: &[Heading], rows: &[Vec<Value>], separator: char, raw: bool) -> (String, Vec<String>) {
    let header: Vec<Value> = columns.iter().map(|(name, _)| name.as_str().into()).collect();
    let mut out = String::new();
    let mut guarded = 0;
    for row in [&header].into_iter().chain(rows) {
        for (index, value) in row.iter().enumerate() {
            if index > 0 {
                out.push(separator);
            }
            match value {
                Value::Null => {}
                Value::Text(text) if !raw && is_formula(text) => {
                    guarded += 1;
                    push_text(&mut out, &format!("'{text}"));
                }
                Value::Text(text) => push_text(&mut out, text),
                other => out.push_str(&other.to_string()),
            }
        }
        out.push('\n');
    }
    let mut notes = Vec::new();
    if guarded > 0 {
        let texts = if guarded == 1 { "1 text".to_owned() } else { format!("{guarded} texts") };
        notes.push(format!("{texts} that a spreadsheet would run as a formula got a leading '; --raw turns that off"));
    }
    (out, notes)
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
