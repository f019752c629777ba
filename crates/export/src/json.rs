//! Writes a result as one line of JSON, whose numbers keep their exact digits.

use orq_catalog::Value;
use orq_error::steers_terminal;

use crate::heading::Heading;
use crate::rows::Rows;

/// Gives `emit` the pieces of a line such as `{"columns":[{"name":"n","type":"BIGINT"}],"rows":[[3]]}`, with its
/// newline. Further `members` follow the rows, each a name and its value as JSON.
pub fn json<E>(
    columns: &[Heading],
    rows: Rows<'_>,
    members: &[(&str, String)],
    mut emit: impl FnMut(&str) -> Result<(), E>,
) -> Result<(), E> {
    let mut out = String::from("{\"columns\":");
    push_array(&mut out, columns, |out, heading| {
        let (name, ty) = heading;
        out.push_str("{\"name\":");
        push_string(out, name);
        out.push_str(&format!(",\"type\":\"{ty}\"}}"));
    });
    out.push_str(",\"rows\":[");
    let mut separator = "";
    for batch in rows.batches() {
        for row in batch.iter() {
            out.push_str(separator);
            push_array(&mut out, row, push_value);
            separator = ",";
        }
        emit(&out)?;
        out.clear();
    }
    out.push(']');
    for (name, value) in members {
        out.push(',');
        push_string(&mut out, name);
        out.push(':');
        out.push_str(value);
    }
    out.push_str("}\n");
    emit(&out)
}

fn push_array<T>(out: &mut String, items: &[T], write: impl Fn(&mut String, &T)) {
    out.push('[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(out, item);
    }
    out.push(']');
}

fn push_value(out: &mut String, value: &Value) {
    match value {
        Value::Null => out.push_str("null"),
        Value::Boolean(_) | Value::Number(_) => out.push_str(&value.to_string()),
        Value::Text(text) => push_string(out, text),
        _ => push_string(out, &value.to_string()),
    }
}

/// Escapes more than JSON asks, so that the line is safe on a terminal too.
fn push_string(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ if steers_terminal(c) => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}
