//! The names of the built-in SQL functions. The binder gives them their meaning, policies tell aggregates apart by
//! them, and no user-defined function may take one.

use orq_circuit::math::Function;

/// The functions of one number that are each one primitive.
pub const MATH_FUNCTIONS: [(&str, Function); 17] = [
    ("cbrt", Function::Cbrt),
    ("ln", Function::Ln),
    ("log", Function::Log10),
    ("log10", Function::Log10),
    ("log2", Function::Log2),
    ("exp", Function::Exp),
    ("sin", Function::Sin),
    ("cos", Function::Cos),
    ("tan", Function::Tan),
    ("cot", Function::Cot),
    ("asin", Function::Asin),
    ("acos", Function::Acos),
    ("atan", Function::Atan),
    ("sinh", Function::Sinh),
    ("cosh", Function::Cosh),
    ("tanh", Function::Tanh),
    ("degrees", Function::Degrees),
];

/// All other scalar functions.
const SCALAR_NAMES: &str = "coalesce ifnull nullif greatest least abs sign round trunc floor ceil ceiling mod div sqrt \
    power pow atan2 radians pi length char_length character_length octet_length lower upper substr substring left \
    right btrim ltrim rtrim trim strpos starts_with ends_with replace split_part concat concat_ws date_part date_trunc \
    make_date year month day asinh acosh atanh sind cosd tand asind acosd atand width_bucket num_nulls num_nonnulls \
    bit_length initcap lpad rpad repeat overlay to_char date age date_bin make_timestamp timezone to_timestamp to_date \
    reverse translate unaccent ascii chr levenshtein jaro_similarity jaro_winkler_similarity soundex regexp_like \
    regexp_matches";

/// These give the time at which a script starts.
const CLOCK_NAMES: &str = "now current_timestamp current_date localtimestamp transaction_timestamp statement_timestamp";

/// These give the analyst's name.
const USER_NAMES: &str = "current_user session_user";

const AGGREGATE_NAMES: &str = "count sum avg min max any_value bool_and bool_or every variance var_samp var_pop \
    stddev stddev_samp stddev_pop covar_pop covar_samp corr regr_count regr_avgx regr_avgy regr_sxx regr_syy regr_sxy \
    regr_slope regr_intercept regr_r2 percentile_cont percentile_disc median mode";

const ARG_EXTREME_NAMES: &str = "arg_min arg_max argmin argmax min_by max_by";

const WINDOW_NAMES: &str =
    "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value";

/// The name under which the binder notes the counts that tell whether an `IN` that looks up a row's values is NULL.
pub const NULL_CHECK: &str = "null check";

pub fn known_names() -> Vec<&'static str> {
    let lists = [SCALAR_NAMES, CLOCK_NAMES, USER_NAMES, AGGREGATE_NAMES, ARG_EXTREME_NAMES, WINDOW_NAMES]
        .into_iter()
        .flat_map(str::split_whitespace);
    lists.chain(MATH_FUNCTIONS.map(|(name, _)| name)).collect()
}

/// Whether SQL gives the name a meaning already, as a function or as syntax that looks like one.
pub fn is_built_in(name: &str) -> bool {
    known_names().contains(&name) || ["row", "grouping", "cast", "extract", "position"].contains(&name)
}

pub fn reads_clock(name: &str) -> bool {
    CLOCK_NAMES.split_whitespace().any(|known| known == name)
}

pub fn reads_user(name: &str) -> bool {
    USER_NAMES.split_whitespace().any(|known| known == name)
}

pub fn is_aggregate(name: &str) -> bool {
    AGGREGATE_NAMES.split_whitespace().any(|known| known == name) || is_arg_extreme(name)
}

/// Whether the function is an aggregate that gives one value where another is least or greatest.
pub fn is_arg_extreme(name: &str) -> bool {
    ARG_EXTREME_NAMES.split_whitespace().any(|known| known == name)
}

pub fn is_window(name: &str) -> bool {
    WINDOW_NAMES.split_whitespace().any(|known| known == name)
}

/// Whether the function is an ordered-set aggregate.
pub fn is_ordered_set(name: &str) -> bool {
    matches!(name, "percentile_cont" | "percentile_disc" | "median" | "mode")
}
