//! Values and answers, in the plain forms from which the Python side makes its objects. No digit is lost.

use orq_engine::{Answer, Noise, SqlType, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::failure::{Failure, Result};

/// A parameter's kind and its text, which are the fields of the Python side's named tuple `Parameter`.
pub type Parameter = (String, String);

pub fn decode(parameters: Vec<Parameter>) -> Result<Vec<Value>> {
    parameters.into_iter().map(|(kind, text)| decode_one(&kind, text)).collect()
}

/// A date counts days since 1970, and a timestamp microseconds.
fn decode_one(kind: &str, text: String) -> Result<Value> {
    let value = match kind {
        "null" => Some(Value::Null),
        "boolean" => Some(Value::Boolean(text == "True")),
        "number" => text.parse().ok().map(Value::Number),
        "date" => text.parse().ok().map(Value::Date),
        "timestamp" => text.parse().ok().map(Value::Timestamp),
        _ => return Ok(Value::Text(text)),
    };
    value.ok_or_else(|| Failure::invalid(format!("the parameter {} is no {kind} of SQL", orq_error::excerpt(&text))))
}

/// An answer, which Python gets as a dictionary.
#[derive(IntoPyObject)]
pub struct PlainAnswer<'py> {
    columns: Vec<PlainColumn<'py>>,
    row_count: usize,
    /// The figures are a line of JSON.
    stats: String,
    /// A noisy answer has a line of JSON here too.
    noise: Option<String>,
}

#[derive(IntoPyObject)]
struct PlainColumn<'py> {
    name: String,
    sql_type: String,
    /// The digits after the point.
    scale: u32,
    cells: Bound<'py, PyList>,
}

pub fn encode<'py>(py: Python<'py>, answer: &Answer) -> PyResult<PlainAnswer<'py>> {
    let mut columns = Vec::new();
    for (index, column) in answer.columns.iter().enumerate() {
        let cells = answer.rows.iter().map(|row| cell(py, &row[index])).collect::<PyResult<Vec<_>>>()?;
        columns.push(PlainColumn {
            name: column.name.clone(),
            sql_type: column.ty.to_string(),
            scale: SqlType::scale(column.ty),
            cells: PyList::new(py, cells)?,
        });
    }
    let noise = answer.noise.as_ref().map(Noise::to_json);
    Ok(PlainAnswer { columns, row_count: answer.rows.len(), stats: answer.stats.to_json(), noise })
}

fn cell<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Boolean(truth) => truth.into_bound_py_any(py),
        Value::Date(days) => days.into_bound_py_any(py),
        Value::Timestamp(micros) => micros.into_bound_py_any(py),
        other => other.to_string().into_bound_py_any(py),
    }
}
