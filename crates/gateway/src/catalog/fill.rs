//! Writes the schema into the catalog's tables.

use orq_catalog::{Column, Encoding, Schema, Table, Value};
use rusqlite::{Connection, params};

use super::Identity;
use super::cast::literal;
use super::from::stored_fields;
use super::natives::quote_ident;
use crate::fault::Result;
use crate::settings::VERSION;
use crate::types::{self, Field};

const PG_CATALOG: u32 = 11;
const PUBLIC: u32 = 2200;
const INFORMATION_SCHEMA: u32 = 13_000;
const FIRST_SYSTEM_ID: u32 = 5000;
const FIRST_USER_ID: u32 = 16_384;

struct Filler<'a> {
    database: &'a Connection,
    next_id: u32,
}

/// A table with its id.
type Listed<'a> = (u32, &'a Table);

pub fn all(database: &mut Connection, schema: &Schema, tables: &[orq_engine::Table], identity: &Identity) -> Result {
    let database = database.transaction()?;
    let version = format!("PostgreSQL {VERSION} (orq-sql {})", env!("CARGO_PKG_VERSION"));
    let insert = "INSERT INTO pg_database (datname, _version, _client) VALUES (?, ?, ?)";
    database.execute(insert, (&identity.database, version, identity.id))?;
    database.execute("INSERT INTO pg_roles (rolname) VALUES (?)", [&identity.user])?;
    let mut filler = Filler { database: &database, next_id: FIRST_SYSTEM_ID };
    filler.types()?;
    filler.own_tables()?;

    // The tables come first, so a table's id follows from its place.
    filler.next_id = FIRST_USER_ID;
    for table in tables {
        let columns = table.columns.iter().map(|column| (Field::of(&column.name, column.ty), !column.is_nullable));
        let query = schema.view(&table.name).map(|view| format!("{};", view.query));
        filler.relation((PUBLIC, &table.name), if table.is_view { "v" } else { "r" }, columns.collect(), query)?;
    }
    let listed = Vec::from_iter((FIRST_USER_ID..).zip(&schema.tables));
    for (place, &table) in listed.iter().enumerate() {
        let indexes = Vec::from_iter(schema.indexes.iter().filter(|index| index.table == place));
        filler.keys(table, &indexes)?;
        filler.references(table, &listed)?;
        filler.checks(table)?;
    }
    database.execute_batch(include_str!("derived.sql"))?;
    Ok(database.commit()?)
}

impl Filler<'_> {
    fn insert(&self, into: &str, values: &[&dyn rusqlite::ToSql]) -> Result {
        let sql = format!("INSERT INTO {into} VALUES ({})", vec!["?"; values.len()].join(", "));
        Ok(self.database.prepare_cached(&sql)?.execute(values).map(drop)?)
    }

    fn new_id(&mut self) -> u32 {
        self.next_id += 1;
        self.next_id - 1
    }

    fn types(&self) -> Result {
        const INTO: &str = "pg_type (oid, typname, typlen, typcategory, typelem, typarray, typinput, typreceive)";
        for types::Entry { ty, array, name, size, category, .. } in types::ALL {
            let element = ty.element().map_or(0, |it| it.0);
            let reads = (format!("{name}in"), format!("{name}recv"));
            self.insert(INTO, params![ty.0, name, size, category.to_string(), element, array.0, reads.0, reads.1])?;
            if array.0 != 0 {
                self.insert(INTO, params![array.0, format!("_{name}"), -1, "A", ty.0, 0, "array_in", "array_recv"])?;
            }
        }
        Ok(())
    }

    fn own_tables(&mut self) -> Result {
        let mut names = self.database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
        for stored in names.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()? {
            let name = stored.split_once('.').map_or((PG_CATALOG, &*stored), |(_, name)| (INFORMATION_SCHEMA, name));
            let columns = stored_fields(self.database, &stored)?.into_iter().map(|field| (field, false));
            self.relation(name, "r", columns.collect(), None)?;
        }
        Ok(())
    }

    /// Each column says whether it is `NOT NULL`.
    fn relation(
        &mut self,
        name: (u32, &str),
        kind: &str,
        columns: Vec<(Field, bool)>,
        sql: Option<String>,
    ) -> Result<u32> {
        let id = self.new_id();
        let method = [("r", 2), ("i", 403)].iter().find(|it| it.0 == kind).map_or(0, |it| it.1);
        let into = "pg_class (oid, relnamespace, relname, relkind, relam, relnatts, _definition)";
        self.insert(into, params![id, name.0, name.1, kind, method, columns.len() as u32, sql])?;
        for (number, (Field { name, ty, modifier }, is_required)) in (1..).zip(columns) {
            let into = "pg_attribute (attrelid, attnum, attname, atttypid, attlen, atttypmod, attnotnull)";
            self.insert(into, params![id, number, name, ty.0, ty.size(), modifier, is_required])?;
        }
        Ok(id)
    }

    fn index(&mut self, (table_id, table): Listed<'_>, name: &str, key: &[usize], kind: Uniqueness) -> Result<u32> {
        let is_unique = kind != Uniqueness::None;
        let is_primary = kind == Uniqueness::Primary;
        let unique = if is_unique { "UNIQUE " } else { "" };
        let on = quote_ident(&table.name);
        let sql =
            format!("CREATE {unique}INDEX {} ON public.{on} USING btree ({})", quote_ident(name), names(table, key));
        let columns = key.iter().map(|&place| (Field::of(&table.columns[place].name, table.columns[place].ty), false));
        let id = self.relation((PUBLIC, name), "i", columns.collect(), Some(sql))?;
        let count = key.len() as u32;
        let zeros = format!("{:?}", vec![0; key.len()]);
        let into = "pg_index (indexrelid, indrelid, indnatts, indnkeyatts, indisunique, indisprimary, indkey, \
                    indcollation, indclass, indoption)";
        self.insert(
            into,
            params![id, table_id, count, count, is_unique, is_primary, numbers(key), zeros, zeros, zeros],
        )?;
        Ok(id)
    }

    /// Gives its id.
    fn constraint(&mut self, table_id: u32, name: &str, kind: &str, columns: &[usize], sql: &str) -> Result<u32> {
        let id = self.new_id();
        let mut unique = name.to_owned();
        let mut taken =
            self.database.prepare_cached("SELECT 1 FROM pg_constraint WHERE conrelid = ? AND conname = ?")?;
        for count in 1.. {
            if !taken.exists((table_id, &unique))? {
                break;
            }
            unique = format!("{name}{count}");
        }
        let into = "pg_constraint (oid, conrelid, conname, contype, conkey, _definition, conindid, confrelid)";
        self.insert(into, params![id, table_id, unique, kind, numbers(columns), sql, 0, 0]).map(|()| id)
    }

    /// The schema does not keep which key was called primary, only that it comes first.
    fn keys(&mut self, (table_id, table): Listed<'_>, indexes: &[&orq_catalog::Index]) -> Result {
        for (place, key) in table.keys.iter().enumerate() {
            let (name, kind, letter, words) = if place == 0 && key.iter().all(|&it| !table.columns[it].nullable) {
                (format!("{}_pkey", table.name), Uniqueness::Primary, "p", "PRIMARY KEY")
            } else if indexes.iter().any(|index| index.unique && index.columns == *key) {
                continue;
            } else {
                (label(table, key, "key"), Uniqueness::Unique, "u", "UNIQUE")
            };
            let index = self.index((table_id, table), &name, key, kind)?;
            let id = self.constraint(table_id, &name, letter, key, &format!("{words} ({})", names(table, key)))?;
            self.database.execute("UPDATE pg_constraint SET conindid = ? WHERE oid = ?", [index, id])?;
        }
        for index in indexes {
            let kind = if index.unique { Uniqueness::Unique } else { Uniqueness::None };
            self.index((table_id, table), &index.name, &index.columns, kind)?;
        }
        Ok(())
    }

    fn references(&mut self, (table_id, table): Listed<'_>, all: &[Listed<'_>]) -> Result {
        for key in &table.foreign_keys {
            let (other_id, other) = all[key.table];
            let own = names(table, &key.columns);
            let referred = names(other, &key.referred);
            let sql = format!("FOREIGN KEY ({own}) REFERENCES {}({referred})", quote_ident(&other.name));
            let id = self.constraint(table_id, &label(table, &key.columns, "fkey"), "f", &key.columns, &sql)?;
            let update = "UPDATE pg_constraint SET confrelid = ?, confkey = ? WHERE oid = ?";
            self.database.execute(update, (other_id, numbers(&key.referred), id))?;
        }
        Ok(())
    }

    fn checks(&mut self, (table_id, table): Listed<'_>) -> Result {
        let domains = table.columns.iter().enumerate().filter_map(|(place, it)| Some((vec![place], domain(it)?)));
        let others = table.checks.iter().map(|check| (check.columns.clone(), check.expr.to_string()));
        for (columns, condition) in domains.chain(others) {
            let name = label(table, if columns.len() == 1 { &columns } else { &[] }, "check");
            self.constraint(table_id, &name, "c", &columns, &format!("CHECK ({condition})"))?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Uniqueness {
    None,
    Unique,
    Primary,
}

/// The condition that a column's encoding stands for.
fn domain(column: &Column) -> Option<String> {
    let written = |units: &i128| match Value::from_units(column.ty, (*units).into()) {
        value @ (Value::Date(_) | Value::Timestamp(_)) => literal(&value.to_string()),
        value => value.to_string(),
    };
    let name = quote_ident(&column.name);
    let among = |values: Vec<String>| format!("{name} IN ({})", values.join(", "));
    (column.encoding != Encoding::of_type(column.ty)).then(|| match &column.encoding {
        Encoding::Range { low, high } => format!("{name} BETWEEN {} AND {}", written(low), written(high)),
        Encoding::Numbers(list) => among(list.iter().map(written).collect()),
        Encoding::Texts(list) => among(list.iter().map(|text| literal(text)).collect()),
        Encoding::Text { max_bytes } => format!("octet_length({name}) <= {max_bytes}"),
    })
}

/// The name that PostgreSQL would give a constraint.
fn label(table: &Table, columns: &[usize], ending: &str) -> String {
    let columns = columns.iter().map(|&place| table.columns[place].name.as_str());
    Vec::from_iter([table.name.as_str()].into_iter().chain(columns).chain([ending])).join("_")
}

fn names(table: &Table, columns: &[usize]) -> String {
    Vec::from_iter(columns.iter().map(|&place| quote_ident(&table.columns[place].name))).join(", ")
}

fn numbers(columns: &[usize]) -> String {
    format!("{:?}", Vec::from_iter(columns.iter().map(|place| place + 1)))
}
