//! Translates PostgreSQL's functions.

use sqlparser::ast::{
    DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, WindowType,
};

use super::cast::{Typed, lookup};
use super::from::last_name;
use super::query::{Translator, check_length, unsupported};
use crate::fault::{Fault, Result};
use crate::types::*;

/// Names, the types that arguments without one take, the result's type, and SQL in which `{0}` is the first argument
/// and `{*}` all. The first entry that needs no more arguments than there are counts, and others are ignored.
/// [`UNKNOWN`] stands for the arguments' common type.
type Entry = (&'static str, &'static [Type], Type, &'static str);

const TEXT_ARRAY: Type = Type(1009);

/// A query that calls one of these is for the catalog.
const OF_CATALOG: &[Entry] = &[
    ("version", &[], TEXT, "(SELECT _version FROM pg_database)"),
    ("current_database current_catalog", &[], TEXT, "(SELECT datname FROM pg_database)"),
    ("current_user session_user current_role user pg_get_userbyid", &[], TEXT, "(SELECT rolname FROM pg_roles)"),
    ("current_schema", &[], TEXT, "'public'"),
    ("current_schemas", &[BOOL], TEXT_ARRAY, "iif({0}, json_array('pg_catalog', 'public'), json_array('public'))"),
    (
        "current_setting",
        &[TEXT, BOOL],
        TEXT,
        "coalesce((SELECT setting FROM pg_settings WHERE name = lower({0})), iif({1}, NULL, fail('there is no \
         setting ' || {0})))",
    ),
    (
        "current_setting",
        &[TEXT],
        TEXT,
        "coalesce((SELECT setting FROM pg_settings WHERE name = lower({0})), fail('there is no setting ' || {0}))",
    ),
    ("set_config", &[TEXT, TEXT, BOOL], TEXT, "set_config({0}, {1}, {2})"),
    ("pg_backend_pid", &[], INT4, "(SELECT _client FROM pg_database)"),
    ("pg_my_temp_schema", &[], OID, "(0 + 0)"),
    ("pg_encoding_to_char pg_client_encoding getdatabaseencoding", &[], TEXT, "'UTF8'"),
    ("format_type", &[OID, INT4], TEXT, "format_type({0}, coalesce({1}, -1))"),
    ("pg_get_constraintdef", &[OID], TEXT, "(SELECT _definition FROM pg_constraint WHERE oid = {0})"),
    (
        "pg_get_indexdef",
        &[REGCLASS, INT4],
        TEXT,
        "coalesce((SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = {0} AND attnum = {1}), (SELECT \
         _definition FROM pg_class WHERE oid = {0}))",
    ),
    ("pg_get_indexdef pg_get_viewdef", &[REGCLASS], TEXT, "(SELECT _definition FROM pg_class WHERE oid = {0})"),
    ("pg_table_is_visible", &[OID], BOOL, "(SELECT relnamespace <> 13000 FROM pg_class WHERE oid = {0})"),
    ("pg_type_is_visible pg_function_is_visible pg_collation_is_visible pg_has_role", &[], BOOL, "(1 = 1)"),
    // Policies decide, query by query. This only keeps tools from hiding the tables.
    (
        "has_table_privilege has_column_privilege has_any_column_privilege has_schema_privilege has_database_privilege",
        &[],
        BOOL,
        "matches(json_array({*}) ->> '$[#-1]', 'select|usage|connect', 1)",
    ),
    ("pg_is_in_recovery pg_relation_is_publishable pg_is_other_temp_schema", &[], BOOL, "(1 = 0)"),
    ("pg_table_size pg_relation_size pg_total_relation_size pg_indexes_size pg_database_size", &[], INT8, "NULL"),
    (
        "obj_description col_description shobj_description pg_size_pretty pg_get_expr pg_get_serial_sequence",
        &[],
        TEXT,
        "NULL",
    ),
    ("pg_get_triggerdef pg_get_ruledef pg_get_partkeydef pg_get_statisticsobjdef_columns", &[], TEXT, "NULL"),
    (
        "pg_get_function_result pg_get_function_arguments pg_tablespace_location pg_advisory_unlock_all",
        &[],
        TEXT,
        "NULL",
    ),
];

const GENERAL: &[Entry] = &[
    ("coalesce", &[], UNKNOWN, "coalesce({*}, NULL)"),
    ("nullif", &[], UNKNOWN, "nullif({0}, {1})"),
    ("abs", &[], UNKNOWN, "abs({0})"),
    ("lower", &[TEXT], TEXT, "lower({0})"),
    ("upper", &[TEXT], TEXT, "upper({0})"),
    ("length char_length", &[TEXT], INT4, "length({0})"),
    ("strpos", &[TEXT, TEXT], INT4, "instr({0}, {1})"),
    ("starts_with", &[TEXT, TEXT], BOOL, "(instr({0}, {1}) = 1)"),
    ("substr substring", &[TEXT, INT4, INT4], TEXT, "substr({*})"),
    ("left", &[TEXT, INT4], TEXT, "substr({0}, 1, iif({1} < 0, max(0, length({0}) + {1}), {1}))"),
    ("replace", &[TEXT, TEXT, TEXT], TEXT, "replace({*})"),
    ("btrim", &[TEXT, TEXT], TEXT, "trim({*})"),
    ("ltrim", &[TEXT, TEXT], TEXT, "ltrim({*})"),
    ("rtrim", &[TEXT, TEXT], TEXT, "rtrim({*})"),
    ("concat", &[TEXT], TEXT, "concat({*})"),
    ("quote_ident", &[TEXT], TEXT, "quote_ident({0})"),
    ("json_build_object", &[TEXT], JSON, "json_object({*})"),
    ("array_length", &[TEXT_ARRAY], INT4, "nullif(json_array_length({0}), 0)"),
    ("cardinality", &[TEXT_ARRAY], INT4, "json_array_length({0})"),
    ("array_position", &[], INT4, "(SELECT min(key) + 1 FROM json_each({0}) WHERE value = {1})"),
    (
        "array_to_string",
        &[TEXT_ARRAY, TEXT],
        TEXT,
        "(SELECT iif({0} IS NULL, NULL, coalesce(group_concat(value, {1}), '')) FROM json_each({0}))",
    ),
];

/// Here `{*}` closes the call, with any `DISTINCT`, `ORDER BY`, `FILTER` and `OVER`.
const AGGREGATES: &[(&str, Type, &str)] = &[
    ("count", INT8, "count({*}"),
    ("sum", INT8, "sum({*}"),
    ("min bool_and every", UNKNOWN, "min({*}"),
    ("max bool_or", UNKNOWN, "max({*}"),
    ("string_agg", TEXT, "group_concat({*}"),
    ("array_agg", UNKNOWN, "nullif(json_group_array({*}, '[]')"),
    ("row_number", INT8, "row_number({*}"),
    ("rank", INT8, "rank({*}"),
    ("dense_rank", INT8, "dense_rank({*}"),
];

fn has(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

pub fn reads_catalog(name: &str) -> bool {
    name != "user" && OF_CATALOG.iter().any(|entry| has(entry.0, name)) || name.starts_with("to_reg")
}

/// Whether it is a function that is written without brackets.
pub fn is_keyword(name: &str) -> bool {
    has("current_catalog current_role current_schema current_user session_user user", name)
}

impl Translator<'_> {
    pub fn call(&mut self, function: &Function) -> Result<Typed> {
        let (name, list) = match (last_name(&function.name), &function.args) {
            (name, FunctionArguments::Subquery(query)) if name == "array" => return self.array_of(query),
            (name, FunctionArguments::None) => return self.scalar(&name, Vec::new()),
            (name, FunctionArguments::List(list)) => (name, list),
            _ => return Err(unsupported(function)),
        };
        let arguments = self.arguments(&list.args)?;
        let Some((_, ty, template)) = AGGREGATES.iter().find(|entry| has(entry.0, &name)) else {
            return match (self.set(&name, arguments.clone()), self.scopes.last_mut()) {
                (Some(array), Some(scope)) => Ok(scope.expand(array)),
                _ => self.scalar(&name, arguments),
            };
        };
        let ty = ty.or(arguments.first().map_or(TEXT, |first| first.ty.or(TEXT)));
        let distinct = if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) { "DISTINCT " } else { "" };
        let mut rest = format!("{distinct}{}", Vec::from_iter(arguments.into_iter().map(|it| it.sql)).join(", "));
        for clause in &list.clauses {
            let FunctionArgumentClause::OrderBy(keys) = clause else { return Err(unsupported(clause)) };
            rest += &self.order_by(keys, &[])?;
        }
        rest += ")";
        if let Some(filter) = &function.filter {
            rest += &format!(" FILTER (WHERE {})", self.typed(filter, BOOL)?);
        }
        match &function.over {
            Some(WindowType::WindowSpec(window)) if window.window_frame.is_none() && window.window_name.is_none() => {
                let keys =
                    String::from_iter(self.exprs(&window.partition_by)?.iter().map(|key| format!(", {}", key.sql)));
                rest += &format!(" OVER (PARTITION BY NULL{keys}{})", self.order_by(&window.order_by, &[])?);
            }
            Some(other) => return Err(unsupported(other)),
            None => {}
        }
        Ok(Typed::new(template.replacen("{*}", &rest, 1), if name == "array_agg" { ty.array() } else { ty }))
    }

    pub fn arguments(&mut self, arguments: &[FunctionArg]) -> Result<Vec<Typed>> {
        let translated = arguments.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.expr(expr),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Ok(Typed::new("1", INT4)),
            other => Err(unsupported(other)),
        });
        translated.collect()
    }

    /// The rows of a function that gives several, as an array. `None` if it is no such function.
    pub fn set(&mut self, name: &str, arguments: Vec<Typed>) -> Option<Typed> {
        Some(match (name, &arguments[..]) {
            ("unnest", [array]) => self.coerce(array.clone(), TEXT_ARRAY),
            ("generate_series", [first, last]) => {
                let [first, last] = [first, last].map(|end| self.coerce(end.clone(), INT4).sql);
                Typed::new(format!("series({first}, {last})"), INT4.array())
            }
            ("generate_subscripts", [array, _]) => {
                Typed::new(format!("series({}, {})", array.ty.first_index(), last_index(array)), INT4.array())
            }
            ("_pg_expandarray", [array]) => {
                let pairs = "json_group_array(json_object('x', value, 'n', key + 1))";
                Typed::new(format!("(SELECT {pairs} FROM json_each({}))", array.sql), JSON.array())
            }
            ("pg_partition_ancestors", [_]) => Typed::new("'[]'", REGCLASS.array()),
            _ => return None,
        })
    }

    pub fn scalar(&mut self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        match (name, &arguments[..], name.strip_prefix("to_").and_then(Type::named)) {
            (_, [text], Some(ty)) if ty.is_reference() => return Ok(Typed::new(lookup(&text.sql, ty), ty)),
            ("array_upper", [array, _], _) => return Ok(Typed::new(last_index(array), INT4)),
            _ => {}
        }
        let needs = |template: &str| (0..3).filter(|place| template.contains(&format!("{{{place}}}"))).count();
        let entry = OF_CATALOG.iter().chain(GENERAL).find(|it| has(it.0, name) && needs(it.3) <= arguments.len());
        let &(_, types, result, template) =
            entry.ok_or_else(|| Fault::new("42883", unsupported(format!("this call of {name}")).message))?;
        let (arguments, result) = match result {
            UNKNOWN => self.unify(arguments),
            _ => {
                let types = types.iter().copied().chain(std::iter::repeat(UNKNOWN));
                (arguments.into_iter().zip(types).map(|(it, ty)| self.argument(it, ty)).collect(), result)
            }
        };
        // In one pass, since an argument may itself hold braces.
        let mut pieces = template.split('{');
        let mut sql = pieces.next().unwrap_or_default().to_owned();
        for (key, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
            sql += &key.parse().map_or_else(|_| arguments.join(", "), |place: usize| arguments[place].clone());
            sql += rest;
            check_length(&sql)?;
        }
        Ok(Typed::new(sql, result.or(TEXT)))
    }

    /// Text also stands for the table that it names.
    fn argument(&mut self, value: Typed, ty: Type) -> String {
        if ty.is_reference() { self.cast(value, ty) } else { self.coerce(value, ty) }.sql
    }
}

fn last_index(array: &Typed) -> String {
    format!("(nullif(json_array_length({}), 0) + {} - 1)", array.sql, array.ty.first_index())
}
