//! Reads a policy file in TOML, and resolves its names against the schema.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;

use orq_catalog::{Schema, closest};
use orq_error::{escape_controls, excerpt};
use toml_edit::{Document, Item, Table, Value};

use crate::audience::Audience;
use crate::budget::{Delta, Epsilon, PrivacyLoss};
use crate::error::PolicyError;
use crate::keywords::Keyword;
use crate::policy::{
    BlockRule, ColumnRef, Grant, MAX_ROWS_PER_PERSON, NoiseRule, Person, Policy, Relaxation, Requirement, ViewColumns,
};
use crate::threshold::{Counted, Share, Strictness, Threshold};

const VERSION: i64 = 1;
const MAX_BYTES: usize = 256 << 10;
const MAX_STEPS: usize = 8;
const THRESHOLD_KEYS: &[&str] = &["table", "distinct", "at_least", "other_owners", "max_share", "to"];

type Result<T> = std::result::Result<T, PolicyError>;

impl Policy {
    /// Reads a policy file. Unknown keys, words, tables and columns are errors: a misspelt rule must not be no rule.
    pub fn parse(text: &str, schema: &Schema) -> Result<Policy> {
        Policy::read(text, schema, false)
    }

    /// Reads a policy that fitted an earlier schema. What it says of tables and columns that are gone is left out.
    pub fn parse_signed(text: &str, schema: &Schema) -> Result<Policy> {
        Policy::read(text, schema, true)
    }

    fn read(text: &str, schema: &Schema, skips_dropped: bool) -> Result<Policy> {
        if text.len() > MAX_BYTES {
            return Err(PolicyError(format!("a policy may have up to {MAX_BYTES} bytes")));
        }
        let text = text.trim_start_matches('\u{feff}');
        let document = Document::parse(text).map_err(|error| error_at(text, error.span(), error.message()))?;
        let file = Section { text, schema, table: document.as_table(), name: "a policy", skips_dropped };
        if let Some(version) = file.table.get("version")
            && version.as_integer() != Some(VERSION)
        {
            return Err(file.error_at(version, format!("this release reads policies of version {VERSION}")));
        }
        file.check_keys(&["version", "require_approval", "grant", "block", "require", "threshold", "noise", "relax"])?;
        Ok(Policy {
            require_approval: file.flag("require_approval")?,
            grants: file.rules("grant", &["columns", "to", "uses", "exact"], read_grant)?,
            blocks: file.rules("block", &["columns", "to", "operations"], read_block)?,
            requirements: file.rules("require", &["columns", "to", "steps"], read_requirement)?,
            thresholds: file.rules("threshold", THRESHOLD_KEYS, read_thresholds)?.concat(),
            noise: read_noise_rules(&file)?,
            relaxations: file.rules("relax", &["columns", "reveal", "to"], read_relaxation)?,
            dropped_budget: read_dropped_budget(&file)?,
        })
    }
}

fn read_grant(rule: &Section<'_>) -> Result<Grant> {
    let uses = rule.keywords("uses")?.into_iter().collect();
    let mut view_columns = BTreeSet::new();
    let mut others = Vec::new();
    for name in rule.list("columns")? {
        match rule.view_columns(name) {
            Some(columns) => _ = view_columns.insert(columns),
            None => others.push(name),
        }
    }
    let columns = rule.stored_columns(others)?;
    Ok(Grant { columns, view_columns, to: rule.audience()?, uses, is_exact: rule.flag("exact")? })
}

fn read_block(rule: &Section<'_>) -> Result<BlockRule> {
    let operations = rule.keywords("operations")?.into_iter().collect();
    Ok(BlockRule { columns: rule.columns()?, to: rule.audience_or_everyone()?, operations, line: rule.line() })
}

fn read_requirement(rule: &Section<'_>) -> Result<Requirement> {
    let steps = rule.keywords("steps")?;
    if steps.len() > MAX_STEPS {
        return Err(rule.error_at(rule.item("steps")?, format!("there may be up to {MAX_STEPS} steps")));
    }
    Ok(Requirement { columns: rule.columns()?, to: rule.audience_or_everyone()?, steps, line: rule.line() })
}

fn read_relaxation(rule: &Section<'_>) -> Result<Relaxation> {
    let reveal = rule.keyword(rule.item("reveal")?, rule.text_of("reveal")?)?;
    Ok(Relaxation { columns: rule.columns()?, reveal, to: rule.audience()? })
}

/// One rule may set a threshold on people, on owners, or on both.
fn read_thresholds(rule: &Section<'_>) -> Result<Vec<Threshold>> {
    let table = rule.find_table(rule.item("table")?, rule.text_of("table")?)?;
    let to = rule.audience_or_everyone()?;
    let has = |key: &str| rule.table.contains_key(key);
    let is_on_owners = has("other_owners") || has("max_share");
    let mut thresholds = Vec::new();
    if has("distinct") || has("at_least") || !is_on_owners {
        let person = Person { table, columns: rule.person("distinct", table)?.into_iter().collect() };
        let strictness = Strictness { at_least: rule.count("at_least", "people")?, max_share: None };
        thresholds.push(Threshold { counted: Counted::People(person), strictness, to: to.clone() });
    }
    if is_on_owners {
        let max_share = has("max_share").then(|| rule.amount("max_share", Share::new, Share::ALLOWED)).transpose()?;
        let at_least = match max_share {
            Some(share) if !has("other_owners") => share.fewest_owners(),
            _ => rule.count("other_owners", "owners")?,
        };
        let strictness = Strictness { at_least, max_share };
        thresholds.push(Threshold { counted: Counted::Owners { table }, strictness, to });
    }
    Ok(thresholds)
}

fn read_noise_rules(file: &Section<'_>) -> Result<Vec<NoiseRule>> {
    let rules = file.rules("noise", &["table", "person", "max_rows", "epsilon", "budget", "delta"], read_noise)?;
    let mut tables = BTreeSet::new();
    for rule in &rules {
        if !tables.insert(rule.table) {
            let table = &file.schema.tables[rule.table].name;
            return Err(file.error_at(file.item("noise")?, format!("{table} has two [[noise]] rules; keep one")));
        }
    }
    Ok(rules)
}

fn read_noise(rule: &Section<'_>) -> Result<NoiseRule> {
    let table = rule.find_table(rule.item("table")?, rule.text_of("table")?)?;
    let person = rule.person("person", table)?;
    let is_key = rule.schema.tables[table].keys.iter().any(|key| key.iter().all(|column| person.contains(column)));
    let max_rows = match rule.table.get("max_rows") {
        Some(item) => {
            let rows = item.as_integer().and_then(|rows| u32::try_from(rows).ok());
            let rows = rows.filter(|rows| (1..=MAX_ROWS_PER_PERSON).contains(rows));
            rows.ok_or_else(|| {
                rule.error_at(item, format!("max_rows is a whole number from 1 to {MAX_ROWS_PER_PERSON}"))
            })?
        }
        None if is_key => 1,
        None => {
            let message =
                "the person is no key of this table, so [[noise]] needs `max_rows`: how many rows of one person count";
            return Err(rule.error_at(rule.item("person")?, message));
        }
    };
    let epsilon = rule.amount("epsilon", Epsilon::new, Epsilon::ALLOWED)?;
    Ok(NoiseRule { table, person, max_rows, epsilon, budget: read_budget(rule)? })
}

fn read_budget(rule: &Section<'_>) -> Result<PrivacyLoss> {
    let epsilon = rule.amount("budget", Epsilon::new, Epsilon::ALLOWED)?;
    let has_delta = rule.table.contains_key("delta");
    let delta = if has_delta { rule.amount("delta", Delta::new, Delta::ALLOWED)? } else { Delta::DEFAULT };
    Ok(PrivacyLoss { epsilon, delta })
}

/// Only a signed policy may raise a budget, so that of a dropped table's rule still counts.
fn read_dropped_budget(file: &Section<'_>) -> Result<Option<PrivacyLoss>> {
    let mut budgets = Vec::new();
    for table in file.table.get("noise").and_then(Item::as_array_of_tables).into_iter().flatten() {
        let rule = Section { table, ..*file };
        if rule.is_on_dropped_table() {
            budgets.push(read_budget(&rule)?);
        }
    }
    Ok(budgets.into_iter().reduce(PrivacyLoss::least))
}

fn line_of(text: &str, span: Option<Range<usize>>) -> usize {
    1 + text.bytes().take(span.map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count()
}

fn error_at(text: &str, span: Option<Range<usize>>, what: impl Display) -> PolicyError {
    PolicyError(format!("line {}: {}", line_of(text, span), escape_controls(what.to_string().trim_end())))
}

fn hint<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    closest(name, known).map(|near| format!(": did you mean {near}?")).unwrap_or_default()
}

/// A table of the TOML file: its top level, or one rule.
struct Section<'a> {
    text: &'a str,
    schema: &'a Schema,
    table: &'a Table,
    name: &'a str,
    /// Whether a name that the schema lacks is that of something dropped, and no mistake.
    skips_dropped: bool,
}

impl<'a> Section<'a> {
    fn line(&self) -> usize {
        line_of(self.text, self.table.span())
    }

    fn error_at(&self, item: &Item, what: impl Display) -> PolicyError {
        error_at(self.text, item.span().or(self.table.span()), what)
    }

    /// Refuses any key that is not among `known`.
    fn check_keys(&self, known: &[&str]) -> Result<()> {
        for (key, item) in self.table {
            if !known.contains(&key) {
                let message = format!("{} has no `{}`; it takes {}", self.name, excerpt(key), known.join(", "));
                return Err(self.error_at(item, message));
            }
        }
        Ok(())
    }

    /// Reads all rules of one kind, which may have these keys.
    fn rules<T>(&self, kind: &str, keys: &[&str], read: fn(&Section<'_>) -> Result<T>) -> Result<Vec<T>> {
        let Some(item) = self.table.get(kind) else { return Ok(Vec::new()) };
        let name = format!("[[{kind}]]");
        let Some(tables) = item.as_array_of_tables() else {
            return Err(self.error_at(item, format!("begin each rule with {name}")));
        };
        let mut rules = Vec::new();
        for table in tables {
            let rule = Section { table, name: &name, ..*self };
            rule.check_keys(keys)?;
            if !rule.is_on_dropped_table() {
                rules.push(read(&rule)?);
            }
        }
        Ok(rules)
    }

    fn is_on_dropped_table(&self) -> bool {
        let Some(item) = self.table.get("table").filter(|_| self.skips_dropped) else { return false };
        item.as_str().is_some_and(|name| self.find_table(item, name).is_err())
    }

    fn item(&self, key: &str) -> Result<&'a Item> {
        self.table
            .get(key)
            .ok_or_else(|| error_at(self.text, self.table.span(), format!("{} needs `{key}`", self.name)))
    }

    /// Reads a boolean that is false unless it is given.
    fn flag(&self, key: &str) -> Result<bool> {
        let Some(item) = self.table.get(key) else { return Ok(false) };
        item.as_bool().ok_or_else(|| self.error_at(item, format!("{key} is true or false")))
    }

    fn text_of(&self, key: &str) -> Result<&'a str> {
        let item = self.item(key)?;
        item.as_str().ok_or_else(|| self.error_at(item, format!("{key} is one name in quotes")))
    }

    /// Reads a positive number of people or owners.
    fn count(&self, key: &str, what: &str) -> Result<u32> {
        let item = self.item(key)?;
        let count = item.as_integer().and_then(|number| u32::try_from(number).ok()).filter(|&number| number > 0);
        count.ok_or_else(|| self.error_at(item, format!("{key} is a whole number of {what}, from 1")))
    }

    /// Reads a number, which `new` takes if it is as `allowed` says.
    fn amount<T>(&self, key: &str, new: fn(f64) -> Option<T>, allowed: &str) -> Result<T> {
        let item = self.item(key)?;
        let number = item.as_float().or(item.as_integer().map(|whole| whole as f64));
        number.and_then(new).ok_or_else(|| self.error_at(item, format!("{key} is {allowed}")))
    }

    /// Reads the columns of a table that name a person: one, or a list.
    fn person(&self, key: &str, table: usize) -> Result<Vec<usize>> {
        let item = self.item(key)?;
        let names = if item.is_array() { self.list(key)? } else { vec![self.text_of(key)?] };
        let mut columns = Vec::new();
        for name in names {
            let column = self.find_column(item, table, name)?.column;
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        Ok(columns)
    }

    /// Reads a list of at least one name.
    fn list(&self, key: &str) -> Result<Vec<&'a str>> {
        let item = self.item(key)?;
        let names: Option<Vec<&str>> = item.as_array().and_then(|list| list.iter().map(Value::as_str).collect());
        match names {
            Some(names) if !names.is_empty() => Ok(names),
            _ => Err(self.error_at(item, format!("write {key} = [\"...\"], with at least one name"))),
        }
    }

    fn keyword<K: Keyword>(&self, item: &Item, text: &str) -> Result<K> {
        let all = K::all();
        if let Some(&keyword) = all.iter().find(|keyword| keyword.to_string().eq_ignore_ascii_case(text)) {
            return Ok(keyword);
        }
        let known: Vec<String> = all.iter().map(K::to_string).collect();
        Err(self.error_at(item, format!("`{}` is none of {}", excerpt(text), known.join(", "))))
    }

    fn keywords<K: Keyword>(&self, key: &str) -> Result<Vec<K>> {
        let item = self.item(key)?;
        self.list(key)?.into_iter().map(|name| self.keyword(item, name)).collect()
    }

    fn audience(&self) -> Result<Audience> {
        let names = self.list("to")?;
        if names.contains(&"*") {
            return Ok(Audience::Everyone);
        }
        Ok(Audience::Only(names.into_iter().map(String::from).collect()))
    }

    /// A rule that forbids holds for everyone unless it says otherwise.
    fn audience_or_everyone(&self) -> Result<Audience> {
        if self.table.contains_key("to") { self.audience() } else { Ok(Audience::Everyone) }
    }

    fn columns(&self) -> Result<BTreeSet<ColumnRef>> {
        self.stored_columns(self.list("columns")?)
    }

    /// Reads `view.column` or `view.*`, if the name begins with that of a view.
    fn view_columns(&self, name: &str) -> Option<ViewColumns> {
        let (view, column) = self.split_qualified(name).filter(|(table, _)| self.schema.table(table).is_none())?;
        let place_of = |name: &str| self.schema.views.iter().position(|view| view.name == name);
        let view = place_of(view).or_else(|| place_of(&view.to_ascii_lowercase()))?;
        Some(ViewColumns { view, name: (column != "*").then(|| column.to_owned()) })
    }

    fn stored_columns(&self, names: Vec<&str>) -> Result<BTreeSet<ColumnRef>> {
        let item = self.item("columns")?;
        let mut columns = BTreeSet::new();
        for name in names {
            match self.columns_named(item, name) {
                Ok(named) => columns.extend(named),
                Err(_) if self.skips_dropped => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(columns)
    }

    fn columns_named(&self, item: &Item, name: &str) -> Result<Vec<ColumnRef>> {
        let all_columns =
            |table: usize| (0..self.schema.tables[table].columns.len()).map(move |column| ColumnRef { table, column });
        match self.split_qualified(name) {
            None if name == "*" => Ok((0..self.schema.tables.len()).flat_map(all_columns).collect()),
            None => Err(self.error_at(item, format!("write `{}` as table.column or table.*", excerpt(name)))),
            Some((table, "*")) => Ok(all_columns(self.find_table(item, table)?).collect()),
            Some((table, column)) => Ok(vec![self.find_column(item, self.find_table(item, table)?, column)?]),
        }
    }

    /// Splits `table.column`. A quoted name may itself hold a dot, so the first dot after a table's name is preferred.
    fn split_qualified<'n>(&self, name: &'n str) -> Option<(&'n str, &'n str)> {
        for (dot, _) in name.match_indices('.') {
            if self.schema.table(&name[..dot]).is_some() || self.schema.view(&name[..dot]).is_some() {
                return Some((&name[..dot], &name[dot + 1..]));
            }
        }
        name.split_once('.')
    }

    fn find_table(&self, item: &Item, name: &str) -> Result<usize> {
        let schema = self.schema;
        let lower = name.to_ascii_lowercase();
        match schema.table(name).or_else(|| schema.table(&lower)) {
            Some((table, _)) => Ok(table),
            None if schema.view(&lower).is_some() => Err(self.error_at(
                item,
                format!("{} is a view, which only a grant may name: name the tables that it reads", excerpt(name)),
            )),
            None => {
                let hint = hint(name, schema.tables.iter().map(|table| &*table.name));
                Err(self.error_at(item, format!("the schema has no table {}{hint}", excerpt(name))))
            }
        }
    }

    fn find_column(&self, item: &Item, table: usize, name: &str) -> Result<ColumnRef> {
        let definition = &self.schema.tables[table];
        let found = definition.column(name).or_else(|| definition.column(&name.to_ascii_lowercase()));
        let Some((column, _)) = found else {
            let hint = hint(name, definition.columns.iter().map(|column| &*column.name));
            return Err(self.error_at(item, format!("{} has no column {}{hint}", definition.name, excerpt(name))));
        };
        Ok(ColumnRef { table, column })
    }
}
