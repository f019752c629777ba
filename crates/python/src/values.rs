//! Values and answers, in the plain forms from which the Python side makes its objects. No digit is lost.

use orq_engine::{Answer, Noise, SqlType, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::failure::{Failure, Result};

/// A value's kind and its text, which are the fields of the Python side's named tuple `PlainValue`.
type PlainValue = (String, String);

#[derive(FromPyObject)]
pub enum Parameter {
    One(PlainValue),
    List(Vec<PlainValue>),
}

/// Returns the SQL with each parameter in its place, as literals.
pub fn fill(sql: &str, parameters: Vec<Parameter>) -> Result<String> {
    if parameters.is_empty() {
        return Ok(sql.to_owned());
    }
    let mut decoded = Vec::new();
    for parameter in parameters {
        decoded.push(match parameter {
            Parameter::One(value) => orq_planner::Parameter::One(decode(value)?),
            Parameter::List(items) => {
                orq_planner::Parameter::List(items.into_iter().map(decode).collect::<Result<_>>()?)
            }
        });
    }
    Ok(orq_planner::with_parameters(sql, &decoded).map_err(|error| error.in_source(sql))?)
}

/// A date counts days since 1970, and a timestamp microseconds.
fn decode((kind, text): PlainValue) -> Result<Value> {
    let value = match kind.as_str() {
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
    notes: Vec<String>,
}

#[derive(IntoPyObject)]
struct PlainColumn<'py> {
    name: String,
    sql_type: String,
    /// The digits after the point.
    scale: u32,
    cells: Bound<'py, PyList>,
}

pub fn encode<'py>(py: Python<'py>, answer: &Answer, notes: Vec<String>) -> PyResult<PlainAnswer<'py>> {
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
    Ok(PlainAnswer { columns, row_count: answer.rows.len(), stats: answer.stats.to_json(), noise, notes })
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
