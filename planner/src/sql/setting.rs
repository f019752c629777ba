//! `SET` and `RESET`.

use orq_catalog::SqlError;
use orq_error::excerpt;
use orq_policy::{Epsilon, MAX_ROWS_PER_PERSON};
use sqlparser::ast::{self, Spanned};

use super::syntax::object_name;
use crate::options::Options;

/// A change to the options of the statements that follow. `None` brings the default back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    MaxJoinRows(Option<usize>),
    Epsilon(Option<Epsilon>),
    MaxRowsPerPerson(Option<u32>),
    RequireAllOwners(bool),
    ResetAll,
}

impl Setting {
    pub const MAX_JOIN_ROWS: &str = "max_join_rows";
    pub const EPSILON: &str = "epsilon";
    pub const MAX_ROWS_PER_PERSON: &str = "max_rows_per_person";
    pub const REQUIRE_ALL_OWNERS: &str = "require_all_owners";
    pub const NAMES: [&str; 4] =
        [Setting::MAX_JOIN_ROWS, Setting::EPSILON, Setting::MAX_ROWS_PER_PERSON, Setting::REQUIRE_ALL_OWNERS];

    pub(super) fn parse(name: &ast::ObjectName, values: &[ast::Expr]) -> Result<Setting, SqlError> {
        let text = values.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let value = if text.eq_ignore_ascii_case("default") { None } else { Some(text.as_str()) };
        Setting::new(&object_name(name)?, value).map_err(|error| error.at(name.span()))
    }

    pub(super) fn reset(name: &ast::ObjectName) -> Result<Setting, SqlError> {
        Setting::new(&object_name(name)?, None).map_err(|error| error.at(name.span()))
    }

    /// Reads the value of the setting with this name.
    pub fn new(name: &str, value: Option<&str>) -> Result<Setting, SqlError> {
        match name {
            Setting::MAX_JOIN_ROWS => Ok(Setting::MaxJoinRows(value.map(join_rows).transpose()?)),
            Setting::EPSILON => Ok(Setting::Epsilon(value.map(epsilon).transpose()?)),
            Setting::MAX_ROWS_PER_PERSON => Ok(Setting::MaxRowsPerPerson(value.map(rows_per_person).transpose()?)),
            Setting::REQUIRE_ALL_OWNERS => Ok(Setting::RequireAllOwners(is_on(name, value.unwrap_or("off"))?)),
            _ => Err(SqlError::new(format!("there is no setting {}", excerpt(name)))
                .help(format!("the settings are {}", Setting::NAMES.join(", ")))),
        }
    }

    pub fn apply(self, options: &mut Options) {
        match self {
            Setting::MaxJoinRows(rows) => options.max_join_rows = rows,
            Setting::Epsilon(epsilon) => options.epsilon = epsilon,
            Setting::MaxRowsPerPerson(rows) => options.max_rows_per_person = rows,
            Setting::RequireAllOwners(is_on) => options.require_all_owners = is_on,
            Setting::ResetAll => {
                options.require_all_owners = false;
                options.max_join_rows = None;
                options.epsilon = None;
                options.max_rows_per_person = None;
            }
        }
    }
}

fn digits(text: &str) -> String {
    text.trim_matches('\'').replace('_', "")
}

fn is_on(name: &str, text: &str) -> Result<bool, SqlError> {
    match &*text.trim_matches('\'').to_ascii_lowercase() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err(SqlError::new(format!("{name} must be on or off, not {}", excerpt(text)))),
    }
}

fn join_rows(text: &str) -> Result<usize, SqlError> {
    let name = Setting::MAX_JOIN_ROWS;
    match digits(text).parse::<u128>() {
        Ok(rows) if rows <= orq_cost::MAX_ROWS as u128 => Ok(rows as usize),
        Ok(_) => Err(SqlError::limit(format!("{name} is over the limit of {}", orq_cost::MAX_ROWS))),
        Err(_) => Err(SqlError::new(format!("{name} must be a whole number of rows, not {}", excerpt(text)))),
    }
}

fn epsilon(text: &str) -> Result<Epsilon, SqlError> {
    let epsilon = digits(text).parse().ok().and_then(Epsilon::new);
    epsilon.ok_or_else(|| SqlError::new(format!("epsilon must be {}, not {}", Epsilon::ALLOWED, excerpt(text))))
}

fn rows_per_person(text: &str) -> Result<u32, SqlError> {
    let rows = digits(text).parse().ok().filter(|rows| (1..=MAX_ROWS_PER_PERSON).contains(rows));
    rows.ok_or_else(|| {
        let name = Setting::MAX_ROWS_PER_PERSON;
        SqlError::new(format!("{name} must be a whole number from 1 to {MAX_ROWS_PER_PERSON}, not {}", excerpt(text)))
    })
}
