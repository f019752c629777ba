//! One state of an owner's table in a database.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use orq_catalog::{
    ColumnData, Decimal, Misfit, Origin, SqlType, Table, TableData, Value, closest, excerpt, parse_timestamp,
};
use orq_planner::{Expr, Grouping};
use orq_runtime::{Error, Result};

use crate::connection::{Connection, failed, invalid};
use crate::dialect::{Dialect, Kind, Spelled};
use crate::render::{Renderer, Term, Type};
use crate::source::Source;
use crate::spark::Frame;

/// These are below each database's limits for one statement.
const MAX_PARAMETERS: usize = 10_000;
const MAX_TERMS: usize = 400;

pub struct Snapshot {
    /// The file that names the table, for messages.
    place: String,
    connection: Box<dyn Connection>,
    table: Table,
    from: String,
    /// The columns that may be read, by their places in the schema, each with its quoted name.
    stored: BTreeMap<usize, (String, Kind)>,
    /// The same columns, once the database has found that all rows keep the schema.
    surveyed: Option<BTreeMap<usize, Spelled>>,
    rows: usize,
}

fn located(place: &str, error: Error) -> Error {
    Error::new(error.kind(), format!("{place}: {error}"))
}

/// The stored column of this name, whatever its case if that leaves one.
fn find<'a>(stored: &'a [(String, Kind)], name: &str) -> Result<&'a (String, Kind)> {
    let alike = Vec::from_iter(stored.iter().filter(|(own, _)| own.to_lowercase() == name.to_lowercase()));
    let only = alike.first().filter(|_| alike.len() == 1);
    alike.iter().find(|(own, _)| own == name).or(only).copied().ok_or_else(|| {
        let near = closest(name, stored.iter().map(|(own, _)| own.as_str()));
        let hint = near.map(|near| format!("; the nearest name is {}", excerpt(near))).unwrap_or_default();
        invalid(format!("the table has no column {name}{hint}"))
    })
}

impl Snapshot {
    /// Begins to read `columns`, and those of the table's constraints. It counts the rows, and fetches none. Also tells
    /// whether the source lets its database work on them.
    pub fn open(path: &Path, table: &Table, columns: &BTreeSet<usize>) -> Result<(Snapshot, bool)> {
        let place = path.display().to_string();
        let open = || {
            let source = Source::read(path)?;
            let names = Vec::from_iter(source.schema.iter().chain([source.table.as_ref().unwrap_or(&table.name)]));
            if names.iter().any(|name| name.contains('\0')) {
                return Err(invalid("a name holds a NUL character"));
            }
            let connection = source.connect()?;
            let from = Vec::from_iter(names.iter().map(|name| connection.dialect().quoted(name))).join(".");
            Ok((Snapshot::begin(connection, (place.clone(), from), table, columns)?, source.push != Some(false)))
        };
        open().map_err(|error| located(&place, error))
    }

    /// Like [`open`](Snapshot::open), for a table that a Spark cluster holds.
    pub fn of_frame(frame: Arc<dyn Frame>, table: &Table, columns: &BTreeSet<usize>) -> Result<Snapshot> {
        let (place, from) = (format!("the DataFrame of {}", table.name), Dialect::Spark.quoted(frame.view()));
        Snapshot::begin(Box::new(frame), (place.clone(), from), table, columns).map_err(|error| located(&place, error))
    }

    /// Has the cluster test all columns against the schema, and counts the rows. None is fetched.
    pub fn check_frame(frame: Arc<dyn Frame>, table: &Table) -> Result<usize> {
        let mut snapshot = Snapshot::of_frame(frame, table, &(0..table.columns.len()).collect())?;
        if !snapshot.survey()? {
            snapshot.check_in_place()?;
        }
        Ok(snapshot.rows)
    }

    fn begin(
        mut connection: Box<dyn Connection>,
        (place, from): (String, String),
        table: &Table,
        columns: &BTreeSet<usize>,
    ) -> Result<Snapshot> {
        let (dialect, all) = (connection.dialect(), connection.columns(&format!("SELECT * FROM {from}"))?);
        let constrained = table.keys.iter().chain(table.checks.iter().map(|check| &check.columns)).flatten();
        let column = |&place: &usize| {
            find(&all, &table.columns[place].name).map(|(name, kind)| (place, (dialect.quoted(name), *kind)))
        };
        let stored = columns.iter().chain(constrained).map(column).collect::<Result<_>>()?;
        let mut snapshot = Snapshot { place, connection, table: table.clone(), from, stored, surveyed: None, rows: 0 };
        snapshot.rows = snapshot.count(&format!("SELECT {} FROM {}", snapshot.counted("*"), snapshot.from), &[])?;
        Ok(snapshot)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    fn dialect(&self) -> Dialect {
        self.connection.dialect()
    }

    fn counted(&self, what: &str) -> String {
        self.dialect().output(&format!("count({what})"), Kind::Exact)
    }

    fn count(&mut self, sql: &str, parameters: &[&str]) -> Result<usize> {
        let mut count = None;
        self.connection.query(sql, parameters, &mut |row| {
            count = row.first().and_then(|cell| str::from_utf8((*cell)?).ok()?.parse().ok());
            Ok(())
        })?;
        count.ok_or_else(|| failed("the database gave no count"))
    }

    /// Has the database test all rows against the schema, whatever a query will keep of them. Only if that succeeds do
    /// [`fetch`](Snapshot::fetch) and [`grouped`](Snapshot::grouped) leave work to it.
    pub fn survey(&mut self) -> Result<bool> {
        let (dialect, table) = (self.dialect(), &self.table);
        let spell = |(&place, (name, kind)): (&usize, &(String, Kind))| {
            Some((place, dialect.spelled(name, *kind, &table.columns[place])?))
        };
        let columns: Option<BTreeMap<usize, Spelled>> = self.stored.iter().map(spell).collect();
        let Some(columns) = columns.filter(|it| it.len() <= MAX_TERMS) else { return Ok(false) };
        let has_checks = !table.checks.is_empty();
        if has_checks && !self.check_in_place()? {
            return Ok(false);
        } else if self.passes(&columns)? {
            self.surveyed = Some(columns);
        } else if !has_checks {
            // This names the fault without fetching the rows.
            self.check_in_place()?;
        }
        Ok(self.surveyed.is_some())
    }

    /// Whether the database finds every value allowed, and no key repeated.
    fn passes(&mut self, columns: &BTreeMap<usize, Spelled>) -> Result<bool> {
        let (dialect, table, from) = (self.dialect(), self.table.clone(), self.from.clone());
        let mut renderer = Renderer { dialect, table: &table, rows: self.rows, columns, values: Vec::new() };
        let mut tests = vec!["1 = 1".to_owned()];
        for (&place, (name, _)) in &self.stored {
            let allowed = renderer.is_allowed(place);
            tests.push(if table.columns[place].nullable { format!("({name} IS NULL OR {allowed})") } else { allowed });
        }
        let passing = self.counted(&format!("CASE WHEN {} THEN 1 END", tests.join(" AND ")));
        let (sql, parameters) = renderer.finish(&format!("SELECT {passing} FROM {from}"));
        let place = self.place.clone();
        if parameters.len() > MAX_PARAMETERS
            || self.count(&sql, &parameters).map_err(|it| located(&place, it))? != self.rows
        {
            return Ok(false);
        }
        for key in &table.keys {
            let values = Vec::from_iter(key.iter().map(|place| columns[place].value.as_str()));
            let present = Vec::from_iter(values.iter().map(|value| format!("{value} IS NOT NULL"))).join(" AND ");
            let repeats = format!(
                "SELECT 1 AS one FROM {from} WHERE {present} GROUP BY {} HAVING count(*) > 1",
                values.join(", ")
            );
            let sql = format!("SELECT {} FROM ({repeats}) AS repeats", self.counted("*"));
            if self.count(&sql, &[]).map_err(|error| located(&place, error))? > 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn check_in_place(&mut self) -> Result<bool> {
        self.connection.check_in_place().map_err(|error| located(&self.place, error))
    }

    /// The checked rows, without some or all of those that fail a condition. The table's general `CHECK`s are left to
    /// the caller.
    pub fn fetch(&mut self, conditions: &[Expr]) -> Result<TableData> {
        let (dialect, nothing) = (self.dialect(), BTreeMap::new());
        let columns = self.surveyed.as_ref().unwrap_or(&nothing);
        let mut renderer = Renderer { dialect, table: &self.table, rows: self.rows, columns, values: Vec::new() };
        let mut pushed = Vec::new();
        for condition in conditions.iter().take(MAX_TERMS) {
            pushed.extend(renderer.condition(condition).filter(|_| renderer.values.len() <= MAX_PARAMETERS));
        }
        let outputs = self.stored.values().map(|(name, kind)| dialect.output(name, *kind));
        // With no column, there are still rows.
        let outputs = Vec::from_iter(outputs.chain(self.stored.is_empty().then(|| dialect.output("1", Kind::Exact))));
        let (sql, parameters) =
            renderer.finish(&format!("SELECT {} FROM {}{}", outputs.join(", "), self.from, filter(&pushed)));
        let targets = Vec::from_iter(self.stored.keys().map(|&place| (place, None)));
        let data = gather(&mut *self.connection, (&sql, &parameters), (&self.place, &self.table), &targets)?;
        if let Some(repeat) = data.repeated_keys(&self.table).first() {
            return Err(invalid(format!("{}: {}", data.place(repeat.row), data.describe(&self.table, repeat))));
        } else if data.rows > self.rows || (pushed.is_empty() && data.rows != self.rows) {
            return Err(located(&self.place, failed("the table changed while it was read")));
        }
        Ok(data)
    }

    /// The groups, if the database can compute them as the engine would.
    pub fn grouped(&mut self, grouping: &Grouping) -> Result<Option<TableData>> {
        let (dialect, Some(columns)) = (self.dialect(), &self.surveyed) else { return Ok(None) };
        let mut renderer = Renderer { dialect, table: &self.table, rows: self.rows, columns, values: Vec::new() };
        let mut render = || {
            let conditions: Vec<String> =
                grouping.conditions.iter().map(|it| renderer.condition(it)).collect::<Option<_>>()?;
            let mut terms: Vec<Term> = grouping.keys.iter().map(|key| renderer.value(key)).collect::<Option<_>>()?;
            for aggregate in &grouping.aggregates {
                terms.push(renderer.aggregate(aggregate)?);
            }
            let is_small = terms.len() + conditions.len() <= MAX_TERMS && renderer.values.len() <= MAX_PARAMETERS;
            (is_small && !terms.is_empty()).then_some((conditions, terms))
        };
        let Some((conditions, terms)) = render() else { return Ok(None) };
        let (mut inner, mut outer, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for (Term { sql, ty }, place) in terms.into_iter().zip(1..) {
            let scale = if let Type::Number { scale, .. } = ty { Some(scale) } else { None };
            inner.push(format!("{sql} AS c{place}"));
            outer.push(dialect.output(&format!("c{place}"), if scale.is_some() { Kind::Exact } else { Kind::Text }));
            targets.push((place, scale));
        }
        let by = Vec::from_iter((1..=grouping.keys.len()).map(|place| place.to_string()));
        let by = if by.is_empty() { String::new() } else { format!(" GROUP BY {}", by.join(", ")) };
        let inner = format!("SELECT {} FROM {}{}{by}", inner.join(", "), self.from, filter(&conditions));
        let (sql, parameters) = renderer.finish(&format!("SELECT {} FROM ({inner}) AS grouped", outer.join(", ")));
        gather(&mut *self.connection, (&sql, &parameters), (&self.place, &grouping.definition), &targets).map(Some)
    }
}

fn filter(conditions: &[String]) -> String {
    if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) }
}

/// Runs a query into a table. Each output has its column's place, and its scale if it is in whole units.
fn gather(
    connection: &mut dyn Connection,
    (sql, parameters): (&str, &[&str]),
    (source, table): (&str, &Table),
    targets: &[(usize, Option<u32>)],
) -> Result<TableData> {
    let mut columns = Vec::from_iter(targets.iter().map(|&(place, _)| ColumnData::new(&table.columns[place])));
    let mut rows = 0;
    let outcome = connection.query(sql, parameters, &mut |row| {
        rows += 1;
        columns.iter_mut().zip(targets).zip(row).try_for_each(|((column, &(_, scale)), &cell)| {
            push(column, cell, scale)
                .map_err(|why| invalid(format!("{source}, row {rows}, column {}: {why}", column.column().name)))
        })
    });
    outcome.map_err(|error| if error.to_string().starts_with(source) { error } else { located(source, error) })?;
    let mut data = TableData { rows, columns: vec![None; table.columns.len()], origin: Origin::new(source, "row") };
    targets.iter().zip(columns).for_each(|(&(place, _), column)| data.columns[place] = Some(column));
    Ok(data)
}

fn push(column: &mut ColumnData, cell: Option<&[u8]>, scale: Option<u32>) -> std::result::Result<(), Misfit> {
    let (ty, Some(bytes)) = (column.column().ty, cell) else { return column.push_null() };
    let text = str::from_utf8(bytes).map_err(|_| Misfit::WrongType { value: "what is not UTF-8".into(), ty })?;
    let value = match (ty, text) {
        (SqlType::Text { .. }, _) => return column.push_text(text),
        (SqlType::Boolean, "1" | "true") => Some(Value::Boolean(true)),
        (SqlType::Boolean, "0" | "false") => Some(Value::Boolean(false)),
        (SqlType::Date | SqlType::Timestamp, _) => parse_timestamp(text).map(Value::Timestamp),
        _ => text.parse::<Decimal>().ok().map(|it| Decimal::new(it.units, it.scale + scale.unwrap_or(0)).into()),
    };
    column.push_value(&value.unwrap_or_else(|| text.into()))
}
