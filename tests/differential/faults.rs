//! Differential tests of run-time errors: a column passes through a cast that can fail here, and never does in SQLite.

use orq_engine::{Options, Rule, Scheme};

use super::generator::{Generator, Query};
use super::{Pair, seeds_or};
use crate::support::options;

/// The largest value that the generator gives a `size`.
const LARGEST_SIZE: i16 = 6;

/// Each `alias.size` becomes an expression of the same value, which fails where that is above `most`.
fn failing_above(most: i16, sql: &str) -> String {
    let offset = i16::MAX - most;
    let mut pieces = sql.split(".size");
    let mut written = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let alias = written.split_off(written.trim_end_matches(char::is_alphanumeric).len());
        written += &format!("(CAST({alias}.size + {offset} AS SMALLINT) - {offset}){piece}");
    }
    written
}

fn options_for(seed: u64) -> Options {
    let mut options = options(Scheme::Clear);
    match seed % 4 {
        0 => options.federated = true,
        1 => options.disabled = vec![Rule::ALL[seed as usize / 4 % Rule::ALL.len()]],
        _ => {}
    }
    options
}

#[test]
fn a_query_fails_or_gives_the_true_answer_and_fails_only_for_a_value_that_does_not_fit() {
    let mut failed = 0;
    let mut answered = 0;
    for seed in seeds_or(5000..5120) {
        let mut generator = Generator::new(seed);
        let (schema, tables) = generator.tables();
        let Query { sql, is_ordered } = generator.query();
        if !sql.contains(".size") {
            continue;
        }
        let mut pair = Pair::new(&schema, &tables, options_for(seed));
        for most in [LARGEST_SIZE, LARGEST_SIZE - 1] {
            let query = Query { sql: failing_above(most, &sql), is_ordered };
            match pair.compare(&query) {
                Ok(_) => answered += usize::from(most < LARGEST_SIZE),
                Err(why) if most < LARGEST_SIZE && why.contains("TRY_CAST") => failed += 1,
                Err(why) => panic!("seed {seed}: {why}\n{}\n{schema}", query.sql),
            }
        }
    }
    assert!(failed > 5 && answered > 5, "{failed} queries failed, and {answered} were answered");
}
