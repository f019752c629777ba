//! The error for a call that matches no function.

use orq_catalog::{SqlError, closest};
use orq_error::{ErrorCode, excerpt};

use crate::logical::known_names;

pub fn unknown(name: &str, count: usize) -> SqlError {
    let known = known_names();
    if known.contains(&name) {
        return SqlError::new(format!("{name} does not take {count} argument{}", if count == 1 { "" } else { "s" }));
    }
    let error =
        SqlError::new(format!("the function {} is not supported", excerpt(name))).code(ErrorCode::UndefinedFunction);
    match (name, closest(name, known)) {
        ("random", _) => error.help("all parties must compute the same thing, so write the value as a literal"),
        ("unnest", _) => error.help("write it in FROM, as in FROM unnest(ARRAY[1, 2]) AS t (n)"),
        (_, Some(near)) => error.help(format!("did you mean {near}?")),
        _ => error,
    }
}
