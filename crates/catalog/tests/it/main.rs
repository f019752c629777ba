//! Tests the catalog through its public interface.

mod columns;
mod schemas;
mod sql;
mod values;

use orq_catalog::{Schema, Table};
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn table(body: &str) -> Table {
    Schema::parse(&format!("CREATE TABLE t ({body})"), 64).unwrap().tables.remove(0)
}
