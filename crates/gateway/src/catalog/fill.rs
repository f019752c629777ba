//! Writes the schema into the catalog's tables.

use orq_catalog::{Column, Encoding, Schema, Table, Value};
use rusqlite::{Connection, params};

use super::names::{quote_ident, quote_literal};
use super::storage::stored_fields;
use crate::error::Result;
use crate::protocol::types::{self, Field, TypeInfo};
use crate::settings::VERSION;

// These are the OIDs of the three namespaces, as in tables.sql.
const PG_CATALOG: u32 = 11;
const PUBLIC: u32 = 2200;
const INFORMATION_SCHEMA: u32 = 13_000;

const FIRST_SYSTEM_OID: u32 = 5000;
const FIRST_USER_OID: u32 = 16_384;

/// Who a connection's client is, as the catalog shows it.
pub struct Identity {
    pub user: String,
    pub database: String,
    pub id: i32,
}

struct Filler<'a> {
    database: &'a Connection,
    next_oid: u32,
}

/// A table of the schema, with its OID.
#[derive(Clone, Copy)]
struct NumberedTable<'a> {
    oid: u32,
    table: &'a Table,
}

/// A column of a relation, as `pg_attribute` lists it.
struct Attribute {
    field: Field,
    is_not_null: bool,
    names_owner: bool,
}

#[derive(Clone, Copy)]
enum RelationKind {
    Table,
    View,
    Index,
}

#[derive(Clone, Copy, PartialEq)]
enum Uniqueness {
    None,
    Unique,
    Primary,
}

pub fn all(database: &mut Connection, schema: &Schema, tables: &[orq_engine::Table], identity: &Identity) -> Result {
    let database = database.transaction()?;
    let version = format!("PostgreSQL {VERSION} (orq-sql {})", env!("CARGO_PKG_VERSION"));
    let insert = "INSERT INTO pg_database (datname, _version, _client) VALUES (?, ?, ?)";
    database.execute(insert, (&identity.database, version, identity.id))?;
    database.execute("INSERT INTO pg_roles (rolname) VALUES (?)", [&identity.user])?;
    let mut filler = Filler { database: &database, next_oid: FIRST_SYSTEM_OID };
    filler.types()?;
    filler.catalog_tables()?;

    // The tables come first, so a table's OID follows from its position.
    filler.next_oid = FIRST_USER_OID;
    for table in tables {
        let mut attributes = Vec::new();
        for column in &table.columns {
            attributes.push(Attribute {
                field: Field::of(&column.name, column.ty),
                is_not_null: !column.is_nullable,
                names_owner: column.names_owner,
            });
        }
        let kind = if table.is_view { RelationKind::View } else { RelationKind::Table };
        let definition = schema.view(&table.name).map(|view| format!("{};", view.query));
        filler.relation(PUBLIC, &table.name, kind, attributes, definition)?;
    }
    let numbered =
        Vec::from_iter((FIRST_USER_OID..).zip(&schema.tables).map(|(oid, table)| NumberedTable { oid, table }));
    for (position, &table) in numbered.iter().enumerate() {
        let indexes = Vec::from_iter(schema.indexes.iter().filter(|index| index.table == position));
        filler.keys(table, &indexes)?;
        filler.foreign_keys(table, &numbered)?;
        filler.checks(table)?;
    }
    database.execute_batch(include_str!("derived.sql"))?;
    Ok(database.commit()?)
}

impl Filler<'_> {
    fn insert(&self, into: &str, values: &[&dyn rusqlite::ToSql]) -> Result {
        let sql = format!("INSERT INTO {into} VALUES ({})", vec!["?"; values.len()].join(", "));
        self.database.prepare_cached(&sql)?.execute(values)?;
        Ok(())
    }

    fn new_oid(&mut self) -> u32 {
        self.next_oid += 1;
        self.next_oid - 1
    }

    fn types(&self) -> Result {
        for TypeInfo { ty, array, name, size, category, .. } in types::ALL {
            // ADBC knows a type by the name of its receive function, and some of those have an underscore.
            let has_underscore = *category == 'D' || matches!(*ty, types::NUMERIC | types::JSON);
            let stem = if has_underscore { format!("{name}_") } else { name.to_string() };
            let element = ty.element().map_or(0, |element| element.0);
            self.add_type(&stem, params![ty.0, name, size, category.to_string(), element, array.0])?;
            if array.0 != 0 {
                self.add_type("array_", params![array.0, format!("_{name}"), -1, "A", ty.0, 0])?;
            }
        }
        Ok(())
    }

    /// `stem` begins the names of the type's functions.
    fn add_type(&self, stem: &str, values: &[&dyn rusqlite::ToSql]) -> Result {
        let into = "pg_type (oid, typname, typlen, typcategory, typelem, typarray, typinput, typreceive, typsend)";
        let [input, receive, send] = ["in", "recv", "send"].map(|suffix| format!("{stem}{suffix}"));
        self.insert(into, &[values, params![input, receive, send]].concat())
    }

    /// Lists the catalog's own tables in the catalog.
    fn catalog_tables(&mut self) -> Result {
        let mut query = self.database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
        let stored_names: Vec<String> = query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
        for stored in &stored_names {
            let (namespace, name) = match stored.split_once('.') {
                Some((_, name)) => (INFORMATION_SCHEMA, name),
                None => (PG_CATALOG, stored.as_str()),
            };
            let fields = stored_fields(self.database, stored)?;
            let attributes =
                fields.into_iter().map(|field| Attribute { field, is_not_null: false, names_owner: false }).collect();
            self.relation(namespace, name, RelationKind::Table, attributes, None)?;
        }
        Ok(())
    }

    /// Adds a relation with its columns, and returns its OID.
    fn relation(
        &mut self,
        namespace: u32,
        name: &str,
        kind: RelationKind,
        attributes: Vec<Attribute>,
        definition: Option<String>,
    ) -> Result<u32> {
        let oid = self.new_oid();
        // The access methods are those in `pg_am`: 2 is a heap, and 403 a B-tree.
        let (letter, access_method) = match kind {
            RelationKind::Table => ("r", 2),
            RelationKind::View => ("v", 0),
            RelationKind::Index => ("i", 403),
        };
        let into = "pg_class (oid, relnamespace, relname, relkind, relam, relnatts, _definition)";
        self.insert(into, params![oid, namespace, name, letter, access_method, attributes.len() as u32, definition])?;
        for (number, attribute) in (1..).zip(attributes) {
            let Field { name, ty, modifier } = attribute.field;
            let into =
                "pg_attribute (attrelid, attnum, attname, atttypid, attlen, atttypmod, attnotnull, attgenerated)";
            let generated = if attribute.names_owner { "s" } else { "" };
            self.insert(into, params![oid, number, name, ty.0, ty.size(), modifier, attribute.is_not_null, generated])?;
        }
        Ok(oid)
    }

    /// Adds an index, and returns its OID.
    fn index(&mut self, on: NumberedTable<'_>, name: &str, key: &[usize], uniqueness: Uniqueness) -> Result<u32> {
        let is_unique = uniqueness != Uniqueness::None;
        let is_primary = uniqueness == Uniqueness::Primary;
        let definition = format!(
            "CREATE {}INDEX {} ON public.{} USING btree ({})",
            if is_unique { "UNIQUE " } else { "" },
            quote_ident(name),
            quote_ident(&on.table.name),
            column_names(on.table, key),
        );
        let mut attributes = Vec::new();
        for &position in key {
            let column = &on.table.columns[position];
            attributes.push(Attribute {
                field: Field::of(&column.name, column.ty),
                is_not_null: false,
                names_owner: false,
            });
        }
        let oid = self.relation(PUBLIC, name, RelationKind::Index, attributes, Some(definition))?;
        let count = key.len() as u32;
        let numbers = column_numbers(key);
        let zeros = format!("{:?}", vec![0; key.len()]);
        let into = "pg_index (indexrelid, indrelid, indnatts, indnkeyatts, indisunique, indisprimary, indkey, \
                    indcollation, indclass, indoption)";
        self.insert(into, params![oid, on.oid, count, count, is_unique, is_primary, numbers, zeros, zeros, zeros])?;
        Ok(oid)
    }

    /// Adds a constraint, and returns its OID. `kind` is its letter in `pg_constraint`. A name that is taken gets a
    /// number, as in PostgreSQL.
    fn constraint(&mut self, table_oid: u32, name: &str, kind: &str, columns: &[usize], sql: &str) -> Result<u32> {
        let oid = self.new_oid();
        let mut taken =
            self.database.prepare_cached("SELECT 1 FROM pg_constraint WHERE conrelid = ? AND conname = ?")?;
        let mut free_name = name.to_owned();
        let mut suffix = 0;
        while taken.exists((table_oid, &free_name))? {
            suffix += 1;
            free_name = format!("{name}{suffix}");
        }
        let into = "pg_constraint (oid, conrelid, conname, contype, conkey, _definition, conindid, confrelid)";
        self.insert(into, params![oid, table_oid, free_name, kind, column_numbers(columns), sql, 0, 0])?;
        Ok(oid)
    }

    /// Adds a table's keys and indexes. The schema does not mark its primary key, but lists it first.
    fn keys(&mut self, on: NumberedTable<'_>, indexes: &[&orq_catalog::Index]) -> Result {
        let table = on.table;
        for (position, key) in table.keys.iter().enumerate() {
            let is_primary = position == 0 && key.iter().all(|&column| !table.columns[column].nullable);
            if is_primary {
                self.key(on, &format!("{}_pkey", table.name), key, Uniqueness::Primary)?;
            } else if !indexes.iter().any(|index| index.unique && index.columns == *key) {
                self.key(on, &constraint_name(table, key, "key"), key, Uniqueness::Unique)?;
            }
        }
        for index in indexes {
            let uniqueness = if index.unique { Uniqueness::Unique } else { Uniqueness::None };
            self.index(on, &index.name, &index.columns, uniqueness)?;
        }
        Ok(())
    }

    /// Adds a key's constraint, and the index that PostgreSQL would enforce it by.
    fn key(&mut self, on: NumberedTable<'_>, name: &str, key: &[usize], uniqueness: Uniqueness) -> Result {
        let (letter, keyword) = if uniqueness == Uniqueness::Primary { ("p", "PRIMARY KEY") } else { ("u", "UNIQUE") };
        let index = self.index(on, name, key, uniqueness)?;
        let sql = format!("{keyword} ({})", column_names(on.table, key));
        let constraint = self.constraint(on.oid, name, letter, key, &sql)?;
        self.database.execute("UPDATE pg_constraint SET conindid = ? WHERE oid = ?", [index, constraint])?;
        Ok(())
    }

    fn foreign_keys(&mut self, on: NumberedTable<'_>, all: &[NumberedTable<'_>]) -> Result {
        for key in &on.table.foreign_keys {
            let target = all[key.table];
            let own = column_names(on.table, &key.columns);
            let referred = column_names(target.table, &key.referred);
            let sql = format!("FOREIGN KEY ({own}) REFERENCES {}({referred})", quote_ident(&target.table.name));
            let name = constraint_name(on.table, &key.columns, "fkey");
            let constraint = self.constraint(on.oid, &name, "f", &key.columns, &sql)?;
            let update = "UPDATE pg_constraint SET confrelid = ?, confkey = ? WHERE oid = ?";
            self.database.execute(update, (target.oid, column_numbers(&key.referred), constraint))?;
        }
        Ok(())
    }

    fn checks(&mut self, on: NumberedTable<'_>) -> Result {
        for (position, column) in on.table.columns.iter().enumerate() {
            if let Some(condition) = domain(column) {
                self.check(on, &[position], &condition)?;
            }
        }
        for check in &on.table.checks {
            self.check(on, &check.columns, &check.expr.to_string())?;
        }
        Ok(())
    }

    fn check(&mut self, on: NumberedTable<'_>, columns: &[usize], condition: &str) -> Result {
        let name = constraint_name(on.table, if columns.len() == 1 { columns } else { &[] }, "check");
        self.constraint(on.oid, &name, "c", columns, &format!("CHECK ({condition})"))?;
        Ok(())
    }
}

/// Returns the condition that a column's encoding stands for, if that is narrower than its type.
fn domain(column: &Column) -> Option<String> {
    if column.encoding == Encoding::of_type(column.ty) {
        return None;
    }
    let written = |units: &i128| match Value::from_units(column.ty, (*units).into()) {
        value @ (Value::Date(_) | Value::Timestamp(_)) => quote_literal(&value.to_string()),
        value => value.to_string(),
    };
    let name = quote_ident(&column.name);
    let among = |values: Vec<String>| format!("{name} IN ({})", values.join(", "));
    Some(match &column.encoding {
        Encoding::Range { low, high } => format!("{name} BETWEEN {} AND {}", written(low), written(high)),
        Encoding::Numbers(list) => among(list.iter().map(written).collect()),
        Encoding::Texts(list) => among(list.iter().map(|text| quote_literal(text)).collect()),
        Encoding::Text { max_bytes } => format!("octet_length({name}) <= {max_bytes}"),
    })
}

/// Returns the name that PostgreSQL would give a constraint.
fn constraint_name(table: &Table, columns: &[usize], suffix: &str) -> String {
    let mut parts = vec![table.name.as_str()];
    parts.extend(columns.iter().map(|&position| table.columns[position].name.as_str()));
    parts.push(suffix);
    parts.join("_")
}

fn column_names(table: &Table, columns: &[usize]) -> String {
    Vec::from_iter(columns.iter().map(|&position| quote_ident(&table.columns[position].name))).join(", ")
}

/// Returns the columns' numbers, which count from 1, as a JSON list.
fn column_numbers(columns: &[usize]) -> String {
    format!("{:?}", Vec::from_iter(columns.iter().map(|position| position + 1)))
}
