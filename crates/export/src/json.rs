//! One line of JSON, whose numbers keep their exact digits.

use orq_catalog::Value;
use orq_error::steers_terminal;

use crate::heading::Heading;

/// `{"columns":[{"name":"n","type":"BIGINT"}],"rows":[[3]]}` and a newline.
pub fn json(columns: &[Heading], rows: &[Vec<Value>]) -> String {
    let mut out = String::from("{\"columns\":");
    array(&mut out, columns, |out, (name, ty)| {
        out.push_str("{\"name\":");
        string(out, name);
        out.push_str(&format!(",\"type\":\"{ty}\"}}"));
    });
    out.push_str(",\"rows\":");
    array(&mut out, rows, |out, row| array(out, row, value));
    out + "}\n"
}

fn array<T>(out: &mut String, items: &[T], write: impl Fn(&mut String, &T)) {
    out.push('[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(out, item);
    }
    out.push(']');
}

fn value(out: &mut String, value: &Value) {
    match value {
        Value::Null => out.push_str("null"),
        Value::Boolean(_) | Value::Number(_) => out.push_str(&value.to_string()),
        Value::Text(text) => string(out, text),
        _ => string(out, &value.to_string()),
    }
}

/// Escapes more than JSON asks, so that the line is safe on a terminal too.
fn string(out: &mut String, text: &str) {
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
