//! Typed expressions, and their changes of type.

use super::query::Translator;
use crate::types::*;

/// An expression in SQLite's SQL that needs no brackets around it.
#[derive(Clone)]
pub struct Typed {
    pub sql: String,
    pub ty: Type,
    /// Its place, if it is a parameter.
    pub parameter: Option<usize>,
}

impl Typed {
    pub fn new(sql: impl Into<String>, ty: Type) -> Typed {
        Typed { sql: sql.into(), ty, parameter: None }
    }
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The id of the object that `name` names, or NULL.
pub fn lookup(name: &str, ty: Type) -> String {
    match ty {
        // A table of the schema hides one of the catalog's.
        REGCLASS => format!("(SELECT max(oid) FROM pg_class WHERE relname = bare_name({name}))"),
        REGNAMESPACE => format!("(SELECT oid FROM pg_namespace WHERE nspname = bare_name({name}))"),
        _ => format!("type_named({name})"),
    }
}

impl Translator<'_> {
    /// Gives a quoted literal, a NULL or a parameter without a type the type of its place.
    pub fn coerce(&mut self, value: Typed, ty: Type) -> Typed {
        match value.ty {
            UNKNOWN => self.cast(value, ty),
            _ => value,
        }
    }

    /// Coerces all to the first type among them.
    pub fn unify(&mut self, values: Vec<Typed>) -> (Vec<String>, Type) {
        let ty = values.iter().fold(UNKNOWN, |ty, value| ty.or(value.ty));
        (values.into_iter().map(|value| self.coerce(value, ty).sql).collect(), ty)
    }

    pub fn cast(&mut self, value: Typed, to: Type) -> Typed {
        let Typed { sql, ty: mut from, parameter } = value;
        if let Some(place) = parameter.filter(|_| !to.is_reference() && to != UNKNOWN) {
            from = self.parameters[place].or(to);
            self.parameters[place] = from;
        }
        let sql = match from {
            _ if from == to || to == UNKNOWN => sql,
            _ if from.is_text() && to.is_text() => sql,
            _ if from.is_text() && to.is_reference() => {
                let missing = format!("fail('there is nothing named ' || {sql})");
                format!("coalesce({}, nullif(CAST({sql} AS INTEGER), 0), {missing})", lookup(&sql, to))
            }
            _ if from.is_text() => format!("from_text({sql}, {})", to.0),
            REGCLASS if to.is_text() => format!("(SELECT quote_ident(relname) FROM pg_class WHERE oid = {sql})"),
            REGNAMESPACE if to.is_text() => format!("(SELECT nspname FROM pg_namespace WHERE oid = {sql})"),
            REGTYPE if to.is_text() => format!("format_type({sql}, -1)"),
            BOOL if to.is_text() => format!("(CASE {sql} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END)"),
            _ if to.is_text() => format!("to_text({sql}, {})", from.0),
            _ if to == BOOL => format!("({sql} <> 0)"),
            _ if to.is_fractional() => format!("CAST({sql} AS REAL)"),
            _ if from.is_fractional() => format!("CAST(round({sql}) AS INTEGER)"),
            _ => sql,
        };
        Typed::new(sql, to)
    }
}
