//! The functions of PostgreSQL that a query of the catalog may call, each with its SQL for SQLite.

use crate::protocol::types::*;

pub const TEXT_ARRAY: Type = Type(1009);

/// How the calls of some functions are translated.
pub struct Template {
    /// The functions' names, with spaces between them.
    names: &'static str,
    /// An argument without a type takes the one at its position here.
    pub arguments: &'static [Type],
    /// [`UNKNOWN`] stands for the arguments' common type.
    pub result: Type,
    /// `{0}` stands for the first argument, and `{*}` for all. An argument that the SQL does not name is ignored.
    pub sql: &'static str,
}

const fn scalar(names: &'static str, arguments: &'static [Type], result: Type, sql: &'static str) -> Template {
    Template { names, arguments, result, sql }
}

const fn aggregate(names: &'static str, result: Type, sql: &'static str) -> Template {
    Template { names, arguments: &[], result, sql }
}

/// A query that calls one of these functions is for the catalog.
const CATALOG_FUNCTIONS: &[Template] = &[
    scalar("version", &[], TEXT, "(SELECT _version FROM pg_database)"),
    scalar("current_database current_catalog", &[], TEXT, "(SELECT datname FROM pg_database)"),
    scalar("current_user session_user current_role user pg_get_userbyid", &[], TEXT, "(SELECT rolname FROM pg_roles)"),
    scalar("current_schema", &[], TEXT, "'public'"),
    scalar(
        "current_schemas",
        &[BOOL],
        TEXT_ARRAY,
        "iif({0}, json_array('pg_catalog', 'public'), json_array('public'))",
    ),
    scalar(
        "current_setting",
        &[TEXT, BOOL],
        TEXT,
        "coalesce((SELECT setting FROM pg_settings WHERE name = lower({0})), iif({1}, NULL, fail('there is no \
         setting ' || {0})))",
    ),
    scalar(
        "current_setting",
        &[TEXT],
        TEXT,
        "coalesce((SELECT setting FROM pg_settings WHERE name = lower({0})), fail('there is no setting ' || {0}))",
    ),
    scalar("set_config", &[TEXT, TEXT, BOOL], TEXT, "set_config({0}, {1}, {2})"),
    scalar("pg_backend_pid", &[], INT4, "(SELECT _client FROM pg_database)"),
    scalar("pg_cancel_backend", &[INT4], BOOL, "cancel_client({0})"),
    scalar("pg_terminate_backend", &[INT4], BOOL, "disconnect_client({0})"),
    scalar("pg_my_temp_schema", &[], OID, "(0 + 0)"),
    scalar("pg_encoding_to_char pg_client_encoding getdatabaseencoding", &[], TEXT, "'UTF8'"),
    scalar("format_type", &[OID, INT4], TEXT, "format_type({0}, coalesce({1}, -1))"),
    scalar("pg_get_constraintdef", &[OID], TEXT, "(SELECT _definition FROM pg_constraint WHERE oid = {0})"),
    scalar(
        "pg_get_indexdef",
        &[REGCLASS, INT4],
        TEXT,
        "coalesce((SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = {0} AND attnum = {1}), (SELECT \
         _definition FROM pg_class WHERE oid = {0}))",
    ),
    scalar("pg_get_indexdef pg_get_viewdef", &[REGCLASS], TEXT, "(SELECT _definition FROM pg_class WHERE oid = {0})"),
    scalar("pg_table_is_visible", &[OID], BOOL, "(SELECT relnamespace <> 13000 FROM pg_class WHERE oid = {0})"),
    scalar("pg_type_is_visible pg_function_is_visible pg_collation_is_visible pg_has_role", &[], BOOL, "(1 = 1)"),
    // Policies decide on access, query by query. This answer only keeps tools from hiding the tables.
    scalar(
        "has_table_privilege has_column_privilege has_any_column_privilege has_schema_privilege has_database_privilege",
        &[],
        BOOL,
        "matches(json_array({*}) ->> '$[#-1]', 'select|usage|connect', 1)",
    ),
    scalar("pg_is_in_recovery pg_relation_is_publishable pg_is_other_temp_schema", &[], BOOL, "(1 = 0)"),
    scalar("pg_table_size pg_relation_size pg_total_relation_size pg_indexes_size pg_database_size", &[], INT8, "NULL"),
    scalar(
        "obj_description col_description shobj_description pg_size_pretty pg_get_expr pg_get_serial_sequence",
        &[],
        TEXT,
        "NULL",
    ),
    scalar("pg_get_triggerdef pg_get_ruledef pg_get_partkeydef pg_get_statisticsobjdef_columns", &[], TEXT, "NULL"),
    scalar(
        "pg_get_function_result pg_get_function_arguments pg_tablespace_location pg_advisory_unlock_all",
        &[],
        TEXT,
        "NULL",
    ),
];

const GENERAL_FUNCTIONS: &[Template] = &[
    scalar("coalesce", &[], UNKNOWN, "coalesce({*}, NULL)"),
    scalar("nullif", &[], UNKNOWN, "nullif({0}, {1})"),
    scalar("abs", &[], UNKNOWN, "abs({0})"),
    scalar("lower", &[TEXT], TEXT, "lower({0})"),
    scalar("upper", &[TEXT], TEXT, "upper({0})"),
    scalar("length char_length", &[TEXT], INT4, "length({0})"),
    scalar("strpos", &[TEXT, TEXT], INT4, "instr({0}, {1})"),
    scalar("starts_with", &[TEXT, TEXT], BOOL, "(instr({0}, {1}) = 1)"),
    scalar("substr substring", &[TEXT, INT4, INT4], TEXT, "substr({*})"),
    scalar("left", &[TEXT, INT4], TEXT, "substr({0}, 1, iif({1} < 0, max(0, length({0}) + {1}), {1}))"),
    scalar("replace", &[TEXT, TEXT, TEXT], TEXT, "replace({*})"),
    scalar("btrim", &[TEXT, TEXT], TEXT, "trim({*})"),
    scalar("ltrim", &[TEXT, TEXT], TEXT, "ltrim({*})"),
    scalar("rtrim", &[TEXT, TEXT], TEXT, "rtrim({*})"),
    scalar("concat", &[TEXT], TEXT, "concat({*})"),
];

/// The engine has none of these functions, so a query that calls one and names no table of the schema is for the catalog.
const HELPER_FUNCTIONS: &[Template] = &[
    scalar("quote_ident", &[TEXT], TEXT, "quote_ident({0})"),
    scalar("parse_ident", &[TEXT], TEXT_ARRAY, "parse_ident({0})"),
    scalar("format", &[TEXT], TEXT, "format_text({*})"),
    scalar("json_build_object", &[TEXT], JSON, "json_object({*})"),
    scalar("string_to_array", &[TEXT, TEXT], TEXT_ARRAY, "string_to_array({0}, {1})"),
    scalar("array_length", &[TEXT_ARRAY], INT4, "nullif(json_array_length({0}), 0)"),
    scalar("cardinality", &[TEXT_ARRAY], INT4, "json_array_length({0})"),
    scalar("array_position", &[], INT4, "(SELECT min(key) + 1 FROM json_each({0}) WHERE value = {1})"),
    scalar(
        "array_to_string",
        &[TEXT_ARRAY, TEXT],
        TEXT,
        "(SELECT iif({0} IS NULL, NULL, coalesce(group_concat(value, {1}), '')) FROM json_each({0}))",
    ),
];

/// In these templates `{*}` also closes the call, with any `DISTINCT`, `ORDER BY`, `FILTER` and `OVER`.
const AGGREGATES: &[Template] = &[
    aggregate("count", INT8, "count({*}"),
    aggregate("sum", INT8, "sum({*}"),
    aggregate("min bool_and every", UNKNOWN, "min({*}"),
    aggregate("max bool_or", UNKNOWN, "max({*}"),
    aggregate("string_agg", TEXT, "group_concat({*}"),
    aggregate("array_agg", UNKNOWN, "nullif(json_group_array({*}, '[]')"),
    aggregate("row_number", INT8, "row_number({*}"),
    aggregate("rank", INT8, "rank({*}"),
    aggregate("dense_rank", INT8, "dense_rank({*}"),
];

impl Template {
    fn is_for(&self, name: &str) -> bool {
        self.names.split(' ').any(|known| known == name)
    }

    fn needed_arguments(&self) -> usize {
        ["{0}", "{1}", "{2}"].into_iter().filter(|marker| self.sql.contains(marker)).count()
    }
}

/// Returns the first template for this name that needs no more arguments than the call has.
pub fn find_scalar(name: &str, arguments: usize) -> Option<&'static Template> {
    let mut templates = CATALOG_FUNCTIONS.iter().chain(GENERAL_FUNCTIONS).chain(HELPER_FUNCTIONS);
    templates.find(|template| template.is_for(name) && template.needed_arguments() <= arguments)
}

pub fn find_aggregate(name: &str) -> Option<&'static Template> {
    AGGREGATES.iter().find(|template| template.is_for(name))
}

/// Returns whether a call of this function makes a query one for the catalog.
pub fn reads_catalog(name: &str) -> bool {
    name.starts_with("to_reg") || (name != "user" && CATALOG_FUNCTIONS.iter().any(|template| template.is_for(name)))
}

pub fn is_helper_function(name: &str) -> bool {
    HELPER_FUNCTIONS.iter().any(|template| template.is_for(name))
}

/// Returns whether this is a function that is written without brackets.
pub fn is_keyword_function(name: &str) -> bool {
    matches!(name, "current_catalog" | "current_role" | "current_schema" | "current_user" | "session_user" | "user")
}
