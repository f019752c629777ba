//! Reads one consistent state of an owner's table from a database, and pushes filters and groupings down to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use orq_catalog::{Table, TableData, closest};
use orq_error::{Result, excerpt};
use orq_planner::{Expr, Grouping};

use crate::connection::{Connection, RelationKind, StoredColumn, TableName};
use crate::drivers::{self, Frame};
use crate::error::{failed, invalid, located};
use crate::gather::{Output, OutputFormat, gather};
use crate::source::SourceConfig;
use crate::sql::canonical::CanonicalColumn;
use crate::sql::dialect::{Dialect, StoredType};
use crate::sql::render::{GroupedTerm, Renderer, Statement, TermType};

/// These two limits are below each database's limits for one statement.
const MAX_PARAMETERS: usize = 10_000;
const MAX_TERMS: usize = 400;

/// An owner's table, as one read-only transaction sees it.
pub struct Snapshot {
    /// What messages call the table: the file that names it, or its DataFrame.
    origin: String,
    connection: Box<dyn Connection>,
    table: Table,
    /// The table's name in SQL.
    from: String,
    kind: RelationKind,
    /// These columns may be read. The keys are their positions in the schema.
    stored: BTreeMap<usize, StoredColumn>,
    /// These are the same columns in canonical form, once the database has found that all rows satisfy the schema.
    validated: Option<BTreeMap<usize, CanonicalColumn>>,
    rows: usize,
}

/// Finds the stored column of this name. Case is ignored if that leaves only one.
fn find_column<'a>(stored: &'a [StoredColumn], name: &str) -> Result<&'a StoredColumn> {
    if let Some(exact) = stored.iter().find(|column| column.name == name) {
        return Ok(exact);
    }
    let alike = Vec::from_iter(stored.iter().filter(|column| column.name.to_lowercase() == name.to_lowercase()));
    if let [only] = alike[..] {
        return Ok(only);
    }
    let hint = match closest(name, stored.iter().map(|column| column.name.as_str())) {
        Some(nearest) => format!("; the nearest name is {}", excerpt(nearest)),
        None => String::new(),
    };
    Err(invalid(format!("the table has no column {name} that can be read{hint}")))
}

impl Snapshot {
    /// Begins to read `columns`, and those of the table's constraints. It counts the rows, and fetches none. The second
    /// result tells whether the source allows work to be pushed down to its database.
    pub fn open(path: &Path, table: &Table, columns: &BTreeSet<usize>) -> Result<(Snapshot, bool)> {
        let origin = path.display().to_string();
        let locate = |error| located(&origin, error);
        let source = SourceConfig::read(path).map_err(locate)?;
        let name = TableName { schema: source.schema.as_deref(), table: source.table.as_ref().unwrap_or(&table.name) };
        if name.table.contains('\0') || name.schema.is_some_and(|schema| schema.contains('\0')) {
            return Err(locate(invalid("a name holds a NUL character")));
        }
        let connection = drivers::connect(&source).map_err(locate)?;
        let snapshot = Snapshot::begin(connection, &origin, &name, table, columns).map_err(locate)?;
        Ok((snapshot, source.push != Some(false)))
    }

    /// Begins to read a table that a Spark cluster holds, like [`open`](Snapshot::open).
    pub fn of_frame(frame: Arc<dyn Frame>, table: &Table, columns: &BTreeSet<usize>) -> Result<Snapshot> {
        let origin = format!("the DataFrame of {}", table.name);
        let name = TableName { schema: None, table: &table.name };
        Snapshot::begin(Box::new(frame), &origin, &name, table, columns).map_err(|error| located(&origin, error))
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
        origin: &str,
        name: &TableName<'_>,
        table: &Table,
        columns: &BTreeSet<usize>,
    ) -> Result<Snapshot> {
        let relation = connection.describe(name)?;
        let constrained = table.keys.iter().chain(table.checks.iter().map(|check| &check.columns)).flatten();
        let mut stored = BTreeMap::new();
        for &column in columns.iter().chain(constrained).filter(|&&column| !table.is_owner(column)) {
            stored.insert(column, find_column(&relation.columns, &table.columns[column].name)?.clone());
        }
        // The database need not have the owner's column. One that it has is checked like any other.
        if let Some(column) = table.owner_column
            && let Ok(found) = find_column(&relation.columns, &table.columns[column].name)
        {
            stored.insert(column, found.clone());
        }
        let mut snapshot = Snapshot {
            origin: origin.to_owned(),
            connection,
            table: table.clone(),
            from: relation.from,
            kind: relation.kind,
            stored,
            validated: None,
            rows: 0,
        };
        let sql = format!("SELECT {} FROM {}", snapshot.count_output("*"), snapshot.from);
        snapshot.rows = snapshot.count(&sql, &[])?;
        Ok(snapshot)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    fn dialect(&self) -> Dialect {
        self.connection.dialect()
    }

    /// Returns the output `count(what)`.
    fn count_output(&self, what: &str) -> String {
        self.dialect().output(&format!("count({what})"), StoredType::Exact)
    }

    /// Runs a statement whose only value is a count.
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
        let Some(columns) = self.canonical_columns() else { return Ok(false) };
        // The table's general `CHECK`s have no SQL here, so only the engine's own checks can test them.
        let has_checks = !self.table.checks.is_empty();
        if has_checks && !self.check_in_place()? {
            return Ok(false);
        }
        if self.values_are_allowed(&columns)? && self.keys_are_unique(&columns)? {
            self.validated = Some(columns);
        } else if !has_checks {
            // This names the fault without fetching the rows.
            self.check_in_place()?;
        }
        Ok(self.validated.is_some())
    }

    /// Returns all columns in canonical form, unless one has none or they are too many for one statement.
    fn canonical_columns(&self) -> Option<BTreeMap<usize, CanonicalColumn>> {
        if self.stored.len() > MAX_TERMS {
            return None;
        }
        let mut columns = BTreeMap::new();
        for (&position, stored) in &self.stored {
            let column = &self.table.columns[position];
            columns.insert(position, CanonicalColumn::new(self.dialect(), &stored.sql, stored.ty, column)?);
        }
        Some(columns)
    }

    /// Whether the database finds that the schema allows every value.
    fn values_are_allowed(&mut self, columns: &BTreeMap<usize, CanonicalColumn>) -> Result<bool> {
        let table = self.table.clone();
        let mut renderer = Renderer::new(self.dialect(), &table, self.rows, columns);
        let mut tests = vec!["1 = 1".to_owned()];
        for (&position, stored) in &self.stored {
            let allowed = renderer.is_allowed(position);
            if table.columns[position].nullable {
                tests.push(format!("({} IS NULL OR {allowed})", stored.sql));
            } else {
                tests.push(allowed);
            }
        }
        let passing = self.count_output(&format!("CASE WHEN {} THEN 1 END", tests.join(" AND ")));
        let Statement { sql, parameters } = renderer.finish(&format!("SELECT {passing} FROM {}", self.from));
        if parameters.len() > MAX_PARAMETERS {
            return Ok(false);
        }
        let passing_rows = self.count(&sql, &parameters).map_err(|error| located(&self.origin, error))?;
        Ok(passing_rows == self.rows)
    }

    /// Whether the database finds no key repeated.
    fn keys_are_unique(&mut self, columns: &BTreeMap<usize, CanonicalColumn>) -> Result<bool> {
        for key in self.table.keys.clone() {
            let key = self.table.within_owner(&key);
            if key.is_empty() {
                return Ok(false);
            }
            let values = Vec::from_iter(key.iter().map(|position| columns[position].value.as_str()));
            let present = Vec::from_iter(values.iter().map(|value| format!("{value} IS NOT NULL"))).join(" AND ");
            let repeats = format!(
                "SELECT 1 AS one FROM {} WHERE {present} GROUP BY {} HAVING count(*) > 1",
                self.from,
                values.join(", ")
            );
            let sql = format!("SELECT {} FROM ({repeats}) AS repeats", self.count_output("*"));
            if self.count(&sql, &[]).map_err(|error| located(&self.origin, error))? > 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn check_in_place(&mut self) -> Result<bool> {
        self.connection.check_in_place().map_err(|error| located(&self.origin, error))
    }

    /// Returns what follows `FROM` for the rows that meet all conditions.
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

    /// Returns how the column at this position is fetched. A validated column is fetched by the very expression that
    /// was validated, so that fetching cannot fail.
    fn output(&self, position: usize) -> Output {
        let dialect = self.dialect();
        let Some(columns) = &self.validated else {
            let stored = &self.stored[&position];
            return Output { sql: dialect.output(&stored.sql, stored.ty), position, format: OutputFormat::Text };
        };
        let value = &columns[&position].value;
        if self.table.columns[position].ty.is_text() {
            Output { sql: dialect.output(value, StoredType::Text), position, format: OutputFormat::Text }
        } else {
            Output { sql: dialect.output(value, StoredType::Exact), position, format: OutputFormat::ColumnUnits }
        }
    }

    /// Returns the checked rows, without some or all of those that fail a condition. The table's general `CHECK`s are
    /// left to the caller.
    pub fn fetch(&mut self, conditions: &[Expr]) -> Result<TableData> {
        let dialect = self.dialect();
        let nothing = BTreeMap::new();
        let columns = self.validated.as_ref().unwrap_or(&nothing);
        let mut renderer = Renderer::new(dialect, &self.table, self.rows, columns);
        let mut pushed = Vec::new();
        for condition in conditions.iter().take(MAX_TERMS) {
            if let Some(sql) = renderer.condition(condition)
                && renderer.bound_values() <= MAX_PARAMETERS
            {
                pushed.push(sql);
            }
        }
        let outputs = Vec::from_iter(self.stored.keys().map(|&position| self.output(position)));
        // With no column, there are still rows.
        let list = if outputs.is_empty() { dialect.output("1", StoredType::Exact) } else { select_list(&outputs) };
        let statement = renderer.finish(&format!("SELECT {list} FROM {}", self.filtered(&pushed)));
        let data = gather(&mut *self.connection, &statement, &outputs, &self.table, &self.origin)?;
        if let Some(repeat) = data.repeated_keys(&self.table).first() {
            return Err(invalid(format!("{}: {}", data.place(repeat.row), data.describe(&self.table, repeat))));
        }
        if data.rows > self.rows || (pushed.is_empty() && data.rows != self.rows) {
            return Err(located(&self.origin, failed("the table changed while it was read")));
        }
        Ok(data)
    }

    /// Returns the groups, if the database can compute them as the engine would.
    pub fn grouped(&mut self, grouping: &Grouping) -> Result<Option<TableData>> {
        let dialect = self.dialect();
        let Some(columns) = &self.validated else { return Ok(None) };
        let mut renderer = Renderer::new(dialect, &self.table, self.rows, columns);
        let Some(RenderedGrouping { conditions, terms }) = render_grouping(&mut renderer, grouping) else {
            return Ok(None);
        };
        let mut arguments = Vec::new();
        let mut outputs = Vec::new();
        for (GroupedTerm { argument, result }, position) in terms.into_iter().zip(1..) {
            arguments.push(format!("{argument} AS t{position}"));
            let (ty, format) = match result.ty {
                TermType::Number { scale, .. } => (StoredType::Exact, OutputFormat::Units { scale }),
                _ => (StoredType::Text, OutputFormat::Text),
            };
            outputs.push(Output { sql: dialect.output(&result.sql, ty), position, format });
        }
        let inner = format!("SELECT {} FROM {}", arguments.join(", "), self.filtered(&conditions));
        let mut sql = format!("SELECT {} FROM ({inner}) AS terms", select_list(&outputs));
        if !grouping.keys.is_empty() {
            sql += &format!(" GROUP BY {}", Vec::from_iter((1..=grouping.keys.len()).map(term_name)).join(", "));
        }
        gather(&mut *self.connection, &renderer.finish(&sql), &outputs, &grouping.definition, &self.origin).map(Some)
    }
}

fn select_list(outputs: &[Output]) -> String {
    Vec::from_iter(outputs.iter().map(|output| output.sql.as_str())).join(", ")
}

/// A subquery names a grouping's terms, from one, because settings decide whether `GROUP BY` takes numbers and aliases.
fn term_name(number: usize) -> String {
    format!("terms.t{number}")
}

struct RenderedGrouping {
    conditions: Vec<String>,
    /// The keys come first, and then the aggregates.
    terms: Vec<GroupedTerm>,
}

/// Translates a whole grouping, unless some part of it has no exact SQL or it is too large for one statement.
fn render_grouping(renderer: &mut Renderer<'_>, grouping: &Grouping) -> Option<RenderedGrouping> {
    let mut conditions = Vec::new();
    for condition in &grouping.conditions {
        conditions.push(renderer.condition(condition)?);
    }
    let mut terms = Vec::new();
    for key in &grouping.keys {
        terms.push(renderer.key(key, &term_name(terms.len() + 1))?);
    }
    for aggregate in &grouping.aggregates {
        terms.push(renderer.aggregate(aggregate, &term_name(terms.len() + 1))?);
    }
    let is_small = terms.len() + conditions.len() <= MAX_TERMS && renderer.bound_values() <= MAX_PARAMETERS;
    if is_small && !terms.is_empty() { Some(RenderedGrouping { conditions, terms }) } else { None }
}
