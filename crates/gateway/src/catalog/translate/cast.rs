//! Translates casts, and gives types to literals and parameters that have none.

use super::translator::Translator;
use super::typed::TypedExpr;
use crate::protocol::types::*;

/// Expressions that have been given one type.
pub struct Unified {
    pub sqls: Vec<String>,
    pub ty: Type,
}

/// Returns SQL for the OID of the object that the expression `name` names. It is NULL if there is none.
pub fn oid_of(name: &str, ty: Type) -> String {
    match ty {
        // A table of the schema hides one of the catalog's.
        REGCLASS => format!("(SELECT max(oid) FROM pg_class WHERE relname = bare_name({name}))"),
        REGNAMESPACE => format!("(SELECT oid FROM pg_namespace WHERE nspname = bare_name({name}))"),
        _ => format!("type_named({name})"),
    }
}

impl Translator<'_> {
    /// Gives a quoted literal, a NULL or a parameter without a type the type that its context wants.
    pub fn coerce(&mut self, value: TypedExpr, ty: Type) -> TypedExpr {
        if value.ty == UNKNOWN { self.cast(value, ty) } else { value }
    }

    /// Coerces all values to the first type among them.
    pub fn unify(&mut self, values: Vec<TypedExpr>) -> Unified {
        let ty = values.iter().fold(UNKNOWN, |ty, value| ty.or(value.ty));
        let mut sqls = Vec::new();
        for value in values {
            sqls.push(self.coerce(value, ty).sql);
        }
        Unified { sqls, ty }
    }

    pub fn cast(&mut self, value: TypedExpr, to: Type) -> TypedExpr {
        let TypedExpr { sql, ty: mut from, parameter } = value;
        // A parameter without a type takes that of its first cast. Cast to a reference, it stays text.
        if let Some(index) = parameter
            && !to.is_reference()
            && to != UNKNOWN
        {
            from = self.parameters[index].or(to);
            self.parameters[index] = from;
        }
        let sql = match from {
            _ if from == to || to == UNKNOWN => sql,
            _ if from.is_text() && to.is_text() => sql,
            _ if from.is_text() && to.is_reference() => {
                let missing = format!("fail('there is nothing named ' || {sql})");
                format!("coalesce({}, nullif(CAST({sql} AS INTEGER), 0), {missing})", oid_of(&sql, to))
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
        TypedExpr::new(sql, to)
    }
}
