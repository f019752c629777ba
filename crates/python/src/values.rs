//! Values and answers, in the plain forms from which the Python side makes its objects. No digit is lost.

use orq_engine::{Answer, SqlType, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::failure::{Failure, Result};

/// A parameter from its kind and its text. A date counts days since 1970, and a timestamp microseconds.
pub fn parameter((kind, text): (String, String)) -> Result<Value> {
    let value = match &*kind {
        "null" => Some(Value::Null),
        "boolean" => Some(Value::Boolean(text == "True")),
        "number" => text.parse().ok().map(Value::Number),
        "date" => text.parse().ok().map(Value::Date),
        "timestamp" => text.parse().ok().map(Value::Timestamp),
        _ => return Ok(Value::Text(text)),
    };
    value.ok_or_else(|| Failure::invalid(format!("the parameter {} is no {kind} of SQL", orq_error::excerpt(&text))))
}

/// Its name, its SQL type, the digits after its point, and its values.
type Column<'py> = (String, String, u32, Bound<'py, PyList>);

/// The columns, the number of rows, and the figures as JSON.
pub type Plain<'py> = (Vec<Column<'py>>, usize, String);

pub fn plain<'py>(py: Python<'py>, answer: &Answer) -> PyResult<Plain<'py>> {
    let column = |(place, column): (usize, &orq_engine::Column)| {
        let cells = answer.rows.iter().map(|row| cell(py, &row[place])).collect::<PyResult<Vec<_>>>()?;
        Ok((column.name.clone(), column.ty.to_string(), SqlType::scale(column.ty), PyList::new(py, cells)?))
    };
    let columns = answer.columns.iter().enumerate().map(column).collect::<PyResult<_>>()?;
    Ok((columns, answer.rows.len(), answer.stats.to_json()))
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
