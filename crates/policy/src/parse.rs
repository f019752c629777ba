//! Reads a policy file.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;

use orq_catalog::{Schema, closest};
use orq_error::{escape_controls, excerpt};
use toml_edit::{Document, Item, Table};

use crate::PolicyError;
use crate::policy::{Audience, Block, ColumnRef, Grant, Person, Policy, Relaxation, Requirement, Threshold};
use crate::words::Word;

const VERSION: i64 = 1;
const MAX_BYTES: usize = 256 << 10;
const MAX_STEPS: usize = 8;

type Result<T> = std::result::Result<T, PolicyError>;

pub(crate) fn policy(text: &str, schema: &Schema) -> Result<Policy> {
    if text.len() > MAX_BYTES {
        return Err(PolicyError(format!("a policy may have up to {MAX_BYTES} bytes")));
    }
    let text = text.trim_start_matches('\u{feff}');
    let document = Document::parse(text).map_err(|error| fault(text, error.span(), error.message()))?;
    let file = Section { text, schema, table: document.as_table(), name: "a policy" };
    if let Some(version) = file.table.get("version").filter(|version| version.as_integer() != Some(VERSION)) {
        return Err(file.fault(version, format!("this release reads policies of version {VERSION}")));
    }
    file.allow(&["version", "require_approval", "grant", "block", "require", "threshold", "relax"])?;
    Ok(Policy {
        require_approval: file.flag("require_approval")?,
        grants: file.rules("grant", &["columns", "to", "uses", "exact"], |rule| {
            let uses = rule.words("uses")?.into_iter().collect();
            Ok(Grant { columns: rule.columns()?, to: rule.audience()?, uses, is_exact: rule.flag("exact")? })
        })?,
        blocks: file.rules("block", &["columns", "to", "operations"], |rule| {
            let operations = rule.words("operations")?.into_iter().collect();
            Ok(Block { columns: rule.columns()?, to: rule.restricted()?, operations, line: rule.line() })
        })?,
        requirements: file.rules("require", &["columns", "to", "steps"], |rule| {
            let steps = rule.words("steps")?;
            if steps.len() > MAX_STEPS {
                return Err(rule.fault(rule.item("steps")?, format!("there may be up to {MAX_STEPS} steps")));
            }
            Ok(Requirement { columns: rule.columns()?, to: rule.restricted()?, steps, line: rule.line() })
        })?,
        thresholds: file.rules("threshold", &["table", "distinct", "at_least", "to"], threshold)?,
        relaxations: file.rules("relax", &["columns", "reveal", "to"], |rule| {
            let reveal = rule.word(rule.item("reveal")?, rule.text_of("reveal")?)?;
            Ok(Relaxation { columns: rule.columns()?, reveal, to: rule.audience()? })
        })?,
    })
}

fn threshold(rule: &Section<'_>) -> Result<Threshold> {
    let table = rule.find_table(rule.item("table")?, rule.text_of("table")?)?;
    let item = rule.item("distinct")?;
    let names = if item.is_array() { rule.list("distinct")?.1 } else { vec![rule.text_of("distinct")?] };
    let mut columns = BTreeSet::new();
    for name in names {
        columns.insert(rule.find_column(item, table, name)?.column);
    }
    let person = Person { table, columns };
    let item = rule.item("at_least")?;
    let at_least = item.as_integer().and_then(|number| u32::try_from(number).ok()).filter(|&number| number > 0);
    let at_least = at_least.ok_or_else(|| rule.fault(item, "at_least is a whole number of people, from 1"))?;
    Ok(Threshold { person, at_least, to: rule.restricted()? })
}

fn line_of(text: &str, span: Option<Range<usize>>) -> usize {
    1 + text.bytes().take(span.map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count()
}

fn fault(text: &str, span: Option<Range<usize>>, what: impl Display) -> PolicyError {
    PolicyError(format!("line {}: {}", line_of(text, span), escape_controls(what.to_string().trim_end())))
}

fn hint<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    closest(name, known).map(|near| format!(": did you mean {near}?")).unwrap_or_default()
}

/// The file's top, or one rule in it.
struct Section<'a> {
    text: &'a str,
    schema: &'a Schema,
    table: &'a Table,
    name: &'a str,
}

impl<'a> Section<'a> {
    fn line(&self) -> usize {
        line_of(self.text, self.table.span())
    }

    fn fault(&self, item: &Item, what: impl Display) -> PolicyError {
        fault(self.text, item.span().or(self.table.span()), what)
    }

    fn allow(&self, keys: &[&str]) -> Result<()> {
        let Some((key, item)) = self.table.iter().find(|(key, _)| !keys.contains(key)) else { return Ok(()) };
        Err(self.fault(item, format!("{} has no `{}`; it takes {}", self.name, excerpt(key), keys.join(", "))))
    }

    fn rules<T>(&self, kind: &str, keys: &[&str], read: impl Fn(&Section<'_>) -> Result<T>) -> Result<Vec<T>> {
        let (Some(item), name) = (self.table.get(kind), format!("[[{kind}]]")) else { return Ok(Vec::new()) };
        let tables =
            item.as_array_of_tables().ok_or_else(|| self.fault(item, format!("begin each rule with {name}")))?;
        let rule = |table| {
            let rule = Section { table, name: &name, ..*self };
            rule.allow(keys).and_then(|()| read(&rule))
        };
        tables.iter().map(rule).collect()
    }

    fn item(&self, key: &str) -> Result<&'a Item> {
        self.table.get(key).ok_or_else(|| fault(self.text, self.table.span(), format!("{} needs `{key}`", self.name)))
    }

    /// A key that is false unless it is given.
    fn flag(&self, key: &str) -> Result<bool> {
        let Some(item) = self.table.get(key) else { return Ok(false) };
        item.as_bool().ok_or_else(|| self.fault(item, format!("{key} is true or false")))
    }

    fn text_of(&self, key: &str) -> Result<&'a str> {
        let item = self.item(key)?;
        item.as_str().ok_or_else(|| self.fault(item, format!("{key} is one name in quotes")))
    }

    fn list(&self, key: &str) -> Result<(&'a Item, Vec<&'a str>)> {
        let item = self.item(key)?;
        let names: Option<Vec<&str>> = item.as_array().and_then(|list| list.iter().map(|it| it.as_str()).collect());
        let names = names.filter(|names| !names.is_empty());
        Ok((item, names.ok_or_else(|| self.fault(item, format!("write {key} = [\"...\"], with at least one name")))?))
    }

    fn word<W: Word>(&self, item: &Item, text: &str) -> Result<W> {
        W::all().into_iter().find(|word| word.to_string().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let known: Vec<String> = W::all().iter().map(W::to_string).collect();
            self.fault(item, format!("`{}` is none of {}", excerpt(text), known.join(", ")))
        })
    }

    fn words<W: Word>(&self, key: &str) -> Result<Vec<W>> {
        let (item, names) = self.list(key)?;
        names.into_iter().map(|name| self.word(item, name)).collect()
    }

    fn audience(&self) -> Result<Audience> {
        let (_, names) = self.list("to")?;
        let everyone = names.contains(&"*");
        Ok(if everyone { Audience::Everyone } else { Audience::Only(names.into_iter().map(String::from).collect()) })
    }

    /// A rule that forbids holds for everyone unless it says otherwise.
    fn restricted(&self) -> Result<Audience> {
        if self.table.contains_key("to") { self.audience() } else { Ok(Audience::Everyone) }
    }

    fn columns(&self) -> Result<BTreeSet<ColumnRef>> {
        let (item, names) = self.list("columns")?;
        let whole =
            |table: usize| (0..self.schema.tables[table].columns.len()).map(move |column| ColumnRef { table, column });
        let mut columns = BTreeSet::new();
        for name in names {
            // A quoted name may itself hold a dot.
            let mut splits = name.match_indices('.').map(|(at, _)| (&name[..at], &name[at + 1..]));
            match splits.find(|(table, _)| self.schema.table(table).is_some()).or(name.split_once('.')) {
                None if name == "*" => columns.extend((0..self.schema.tables.len()).flat_map(whole)),
                None => return Err(self.fault(item, format!("write `{}` as table.column or table.*", excerpt(name)))),
                Some((table, "*")) => columns.extend(whole(self.find_table(item, table)?)),
                Some((table, column)) => {
                    columns.extend([self.find_column(item, self.find_table(item, table)?, column)?])
                }
            }
        }
        Ok(columns)
    }

    fn find_table(&self, item: &Item, name: &str) -> Result<usize> {
        let schema = self.schema;
        let lower = name.to_ascii_lowercase();
        match schema.table(name).or_else(|| schema.table(&lower)) {
            Some((table, _)) => Ok(table),
            None if schema.view(&lower).is_some() => {
                Err(self.fault(item, format!("{} is a view: name the tables that it reads", excerpt(name))))
            }
            None => {
                let hint = hint(name, schema.tables.iter().map(|table| &*table.name));
                Err(self.fault(item, format!("the schema has no table {}{hint}", excerpt(name))))
            }
        }
    }

    fn find_column(&self, item: &Item, table: usize, name: &str) -> Result<ColumnRef> {
        let definition = &self.schema.tables[table];
        let found = definition.column(name).or_else(|| definition.column(&name.to_ascii_lowercase()));
        found.map(|(column, _)| ColumnRef { table, column }).ok_or_else(|| {
            let hint = hint(name, definition.columns.iter().map(|column| &*column.name));
            self.fault(item, format!("{} has no column {}{hint}", definition.name, excerpt(name)))
        })
    }
}
