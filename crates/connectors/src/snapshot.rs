//! One state of an owner's table in a database.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use orq_catalog::{Table, TableData, closest};
use orq_error::{Result, excerpt};
use orq_planner::{Expr, Grouping};

use crate::connection::{Connection, RelationKind, StoredColumn, TableName};
use crate::drivers::{self, Frame};
use crate::error::{failed, invalid, located};
use crate::gather::{Format, Output, gather};
use crate::source::Source;
use crate::sql::canonical::Spelled;
use crate::sql::dialect::{Dialect, Kind};
use crate::sql::render::{GroupedTerm, Renderer, Statement, Type};

/// These are below each database's limits for one statement.
const MAX_PARAMETERS: usize = 10_000;
const MAX_TERMS: usize = 400;

pub struct Snapshot {
    /// The file that names the table, for messages.
    place: String,
    connection: Box<dyn Connection>,
    table: Table,
    from: String,
    kind: RelationKind,
    /// The columns that may be read, by their places in the schema.
    stored: BTreeMap<usize, StoredColumn>,
    /// The same columns, once the database has found that all rows keep the schema.
    surveyed: Option<BTreeMap<usize, Spelled>>,
    rows: usize,
}

/// The stored column of this name, whatever its case if that leaves one.
fn find<'a>(stored: &'a [StoredColumn], name: &str) -> Result<&'a StoredColumn> {
    let alike = Vec::from_iter(stored.iter().filter(|column| column.name.to_lowercase() == name.to_lowercase()));
    let only = alike.first().filter(|_| alike.len() == 1);
    alike.iter().find(|column| column.name == name).or(only).copied().ok_or_else(|| {
        let near = closest(name, stored.iter().map(|column| column.name.as_str()));
        let hint = near.map(|near| format!("; the nearest name is {}", excerpt(near))).unwrap_or_default();
        invalid(format!("the table has no column {name} that can be read{hint}"))
    })
}

impl Snapshot {
    /// Begins to read `columns`, and those of the table's constraints. It counts the rows, and fetches none. Also tells
    /// whether the source lets its database work on them.
    pub fn open(path: &Path, table: &Table, columns: &BTreeSet<usize>) -> Result<(Snapshot, bool)> {
        let place = path.display().to_string();
        let open = || {
            let source = Source::read(path)?;
            let name =
                TableName { schema: source.schema.as_deref(), table: source.table.as_ref().unwrap_or(&table.name) };
            if name.table.contains('\0') || name.schema.is_some_and(|schema| schema.contains('\0')) {
                return Err(invalid("a name holds a NUL character"));
            }
            Ok((
                Snapshot::begin(drivers::connect(&source)?, &place, &name, table, columns)?,
                source.push != Some(false),
            ))
        };
        open().map_err(|error| located(&place, error))
    }

    /// Like [`open`](Snapshot::open), for a table that a Spark cluster holds.
    pub fn of_frame(frame: Arc<dyn Frame>, table: &Table, columns: &BTreeSet<usize>) -> Result<Snapshot> {
        let place = format!("the DataFrame of {}", table.name);
        let name = TableName { schema: None, table: &table.name };
        Snapshot::begin(Box::new(frame), &place, &name, table, columns).map_err(|error| located(&place, error))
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
        place: &str,
        name: &TableName<'_>,
        table: &Table,
        columns: &BTreeSet<usize>,
    ) -> Result<Snapshot> {
        let relation = connection.describe(name)?;
        let constrained = table.keys.iter().chain(table.checks.iter().map(|check| &check.columns)).flatten();
        let mut stored = BTreeMap::new();
        for &column in columns.iter().chain(constrained) {
            stored.insert(column, find(&relation.columns, &table.columns[column].name)?.clone());
        }
        let mut snapshot = Snapshot {
            place: place.to_owned(),
            connection,
            table: table.clone(),
            from: relation.from,
            kind: relation.kind,
            stored,
            surveyed: None,
            rows: 0,
        };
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
        if self.kind == RelationKind::Unstable {
            return Ok(false);
        }
        let table = &self.table;
        let spell = |(&place, stored): (&usize, &StoredColumn)| {
            Some((place, Spelled::new(self.dialect(), &stored.sql, stored.kind, &table.columns[place])?))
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
        let dialect = self.dialect();
        let table = self.table.clone();
        let from = self.from.clone();
        let mut renderer = Renderer { dialect, table: &table, rows: self.rows, columns, values: Vec::new() };
        let mut tests = vec!["1 = 1".to_owned()];
        for (&place, StoredColumn { sql: name, .. }) in &self.stored {
            let allowed = renderer.is_allowed(place);
            tests.push(if table.columns[place].nullable { format!("({name} IS NULL OR {allowed})") } else { allowed });
        }
        let passing = self.counted(&format!("CASE WHEN {} THEN 1 END", tests.join(" AND ")));
        let Statement { sql, parameters } = renderer.finish(&format!("SELECT {passing} FROM {from}"));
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

    /// What follows `FROM` for the rows that meet all conditions.
    fn filtered(&self, conditions: &[String]) -> String {
        let condition = conditions.join(" AND ");
        if conditions.is_empty() {
            self.from.clone()
        } else if self.kind == RelationKind::Table || self.stored.is_empty() {
            format!("{} WHERE {condition}", self.from)
        } else {
            let columns = Vec::from_iter(self.stored.values().map(|column| column.sql.as_str()));
            self.dialect().filtered_view(&self.from, &columns.join(", "), &condition)
        }
    }

    /// How the column at this place is fetched. After a survey that is as it was tested, so that it cannot fail.
    fn output(&self, place: usize) -> Output {
        let stored = &self.stored[&place];
        let (sql, kind, format) = match &self.surveyed {
            None => (&stored.sql, stored.kind, Format::Text),
            Some(columns) if self.table.columns[place].ty.is_text() => {
                (&columns[&place].value, Kind::Text, Format::Text)
            }
            Some(columns) => (&columns[&place].value, Kind::Exact, Format::ColumnUnits),
        };
        Output { sql: self.dialect().output(sql, kind), place, format }
    }

    /// The checked rows, without some or all of those that fail a condition. The table's general `CHECK`s are left to
    /// the caller.
    pub fn fetch(&mut self, conditions: &[Expr]) -> Result<TableData> {
        let dialect = self.dialect();
        let nothing = BTreeMap::new();
        let columns = self.surveyed.as_ref().unwrap_or(&nothing);
        let mut renderer = Renderer { dialect, table: &self.table, rows: self.rows, columns, values: Vec::new() };
        let mut pushed = Vec::new();
        for condition in conditions.iter().take(MAX_TERMS) {
            pushed.extend(renderer.condition(condition).filter(|_| renderer.values.len() <= MAX_PARAMETERS));
        }
        let outputs = Vec::from_iter(self.stored.keys().map(|&place| self.output(place)));
        // With no column, there are still rows.
        let list = if outputs.is_empty() { dialect.output("1", Kind::Exact) } else { select_list(&outputs) };
        let statement = renderer.finish(&format!("SELECT {list} FROM {}", self.filtered(&pushed)));
        let data = gather(&mut *self.connection, &statement, &outputs, &self.table, &self.place)?;
        if let Some(repeat) = data.repeated_keys(&self.table).first() {
            return Err(invalid(format!("{}: {}", data.place(repeat.row), data.describe(&self.table, repeat))));
        } else if data.rows > self.rows || (pushed.is_empty() && data.rows != self.rows) {
            return Err(located(&self.place, failed("the table changed while it was read")));
        }
        Ok(data)
    }

    /// The groups, if the database can compute them as the engine would.
    pub fn grouped(&mut self, grouping: &Grouping) -> Result<Option<TableData>> {
        let dialect = self.dialect();
        let Some(columns) = &self.surveyed else { return Ok(None) };
        let mut renderer = Renderer { dialect, table: &self.table, rows: self.rows, columns, values: Vec::new() };
        let Some((conditions, terms)) = render_grouping(&mut renderer, grouping) else { return Ok(None) };
        let mut arguments = Vec::new();
        let mut outputs = Vec::new();
        for (GroupedTerm { argument, result }, place) in terms.into_iter().zip(1..) {
            let (kind, format) = match result.ty {
                Type::Number { scale, .. } => (Kind::Exact, Format::Units { scale }),
                _ => (Kind::Text, Format::Text),
            };
            arguments.push(format!("{argument} AS t{place}"));
            outputs.push(Output { sql: dialect.output(&result.sql, kind), place, format });
        }
        let inner = format!("SELECT {} FROM {}", arguments.join(", "), self.filtered(&conditions));
        let mut sql = format!("SELECT {} FROM ({inner}) AS terms", select_list(&outputs));
        if !grouping.keys.is_empty() {
            sql += &format!(" GROUP BY {}", Vec::from_iter((1..=grouping.keys.len()).map(term_name)).join(", "));
        }
        gather(&mut *self.connection, &renderer.finish(&sql), &outputs, &grouping.definition, &self.place).map(Some)
    }
}

fn select_list(outputs: &[Output]) -> String {
    Vec::from_iter(outputs.iter().map(|output| output.sql.as_str())).join(", ")
}

/// A subquery names a grouping's terms, from one, because settings decide whether `GROUP BY` takes numbers and aliases.
fn term_name(number: usize) -> String {
    format!("terms.t{number}")
}

/// The grouping's conditions, and its keys followed by its aggregates.
fn render_grouping(renderer: &mut Renderer<'_>, grouping: &Grouping) -> Option<(Vec<String>, Vec<GroupedTerm>)> {
    let conditions: Vec<String> = grouping.conditions.iter().map(|it| renderer.condition(it)).collect::<Option<_>>()?;
    let mut terms = Vec::new();
    for key in &grouping.keys {
        terms.push(renderer.key(key, &term_name(terms.len() + 1))?);
    }
    for aggregate in &grouping.aggregates {
        terms.push(renderer.aggregate(aggregate, &term_name(terms.len() + 1))?);
    }
    let is_small = terms.len() + conditions.len() <= MAX_TERMS && renderer.values.len() <= MAX_PARAMETERS;
    (is_small && !terms.is_empty()).then_some((conditions, terms))
}
