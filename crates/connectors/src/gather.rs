//! Reads a statement's rows into a table, and checks each value against its column.

use orq_catalog::{ColumnData, Decimal, Misfit, Origin, SqlType, Table, TableData, Value, parse_timestamp};
use orq_error::{Result, excerpt};

use crate::connection::Connection;
use crate::error::{invalid, located};
use crate::sql::render::Statement;

/// One item of a statement's select list.
pub(crate) struct Output {
    pub sql: String,
    /// The position of its column in the table.
    pub position: usize,
    pub format: OutputFormat,
}

/// The form in which a database returns an output's values.
#[derive(Clone, Copy)]
pub(crate) enum OutputFormat {
    /// The value as the database writes it.
    Text,
    /// A count of the column's own units, such as cents or days.
    ColumnUnits,
    /// A number without its point, which stood before this many digits.
    Units { scale: u32 },
}

/// Runs a statement, and returns its rows as a table. `origin` names where they come from in messages.
pub(crate) fn gather(
    connection: &mut dyn Connection,
    statement: &Statement<'_>,
    outputs: &[Output],
    table: &Table,
    origin: &str,
) -> Result<TableData> {
    let mut columns = Vec::from_iter(outputs.iter().map(|output| ColumnData::new(&table.columns[output.position])));
    let mut rows = 0;
    let mut refused_value = None;
    let outcome = connection.query(&statement.sql, &statement.parameters, &mut |row| {
        rows += 1;
        for ((column, output), &cell) in columns.iter_mut().zip(outputs).zip(row) {
            if let Err(why) = push(column, cell, output.format) {
                let why = table.explain_misfit(output.position, why);
                let error = invalid(format!("{origin}, row {rows}, column {}: {why}", column.column().name));
                refused_value = Some(error.clone());
                return Err(error);
            }
        }
        Ok(())
    });
    // The error for a refused value names the origin already. Any other comes from the driver, which does not know it.
    if let Some(error) = refused_value {
        return Err(error);
    }
    outcome.map_err(|error| located(origin, error))?;
    let mut data = TableData { rows, columns: vec![None; table.columns.len()], origin: Origin::new(origin, "row") };
    for (output, column) in outputs.iter().zip(columns) {
        data.columns[output.position] = Some(column);
    }
    Ok(data)
}

/// Appends a cell to its column. A text that does not parse is pushed as text, so that the column refuses it.
fn push(column: &mut ColumnData, cell: Option<&[u8]>, format: OutputFormat) -> std::result::Result<(), Misfit> {
    let Some(bytes) = cell else { return column.push_null() };
    let ty = column.column().ty;
    let text = str::from_utf8(bytes).map_err(|_| Misfit::WrongType { value: "what is not UTF-8".into(), ty })?;
    let scale = match format {
        OutputFormat::Text => 0,
        OutputFormat::Units { scale } => scale,
        OutputFormat::ColumnUnits => {
            return column.push_units(text.parse().map_err(|_| Misfit::WrongType { value: excerpt(text), ty })?);
        }
    };
    let value = match (ty, text) {
        (SqlType::Text { .. }, _) => return column.push_text(text),
        (SqlType::Boolean, "1" | "true") => Some(Value::Boolean(true)),
        (SqlType::Boolean, "0" | "false") => Some(Value::Boolean(false)),
        (SqlType::Date | SqlType::Timestamp, _) => parse_timestamp(text).map(Value::Timestamp),
        _ => text.parse::<Decimal>().ok().map(|number| Decimal::new(number.units, number.scale + scale).into()),
    };
    column.push_value(&value.unwrap_or_else(|| text.into()))
}

#[cfg(test)]
mod tests {
    use orq_catalog::Schema;

    use super::*;
    use crate::connection::{OnRow, Relation, TableName};
    use crate::error::failed;
    use crate::sql::dialect::Dialect;

    /// Gives one row with this value, and then fails with a message that starts like the origin.
    struct FailingConnection(&'static str);

    impl Connection for FailingConnection {
        fn dialect(&self) -> Dialect {
            Dialect::Sqlite
        }

        fn describe(&mut self, _: &TableName<'_>) -> Result<Relation> {
            unreachable!("gathering describes no table")
        }

        fn query(&mut self, _: &str, _: &[&str], on_row: OnRow<'_>) -> Result<()> {
            on_row(&[Some(self.0.as_bytes())])?;
            Err(failed("pay.source_id is gone"))
        }
    }

    fn message_after(value: &'static str) -> String {
        let table = Schema::parse("CREATE TABLE pay (n INT)", 64).unwrap().tables.remove(0);
        let statement = Statement { sql: String::new(), parameters: Vec::new() };
        let outputs = [Output { sql: String::new(), position: 0, format: OutputFormat::Text }];
        gather(&mut FailingConnection(value), &statement, &outputs, &table, "pay.source").unwrap_err().to_string()
    }

    #[test]
    fn an_error_names_its_origin_once_whatever_its_words() {
        assert_eq!(message_after("1"), "pay.source: pay.source_id is gone");
        assert!(message_after("x").starts_with("pay.source, row 1, column n: "));
    }
}
