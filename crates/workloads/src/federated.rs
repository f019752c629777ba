//! The queries that systems with online owners measure, with synthetic rows at several owners.
//!
//! Five are SecretFlow-SCQL's arrangements of TPC-H queries, and two are Conclave's.

use orq_catalog::{Decimal, Value};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::queries::include_queries;

pub const SCHEMA: &str = include_str!("../federated/schema.sql");

/// A policy under which the owners show their join keys to some.
pub const CONSENT: &str = include_str!("../federated/consent.toml");

/// Each query's name and text.
pub const QUERIES: &[(&str, &str)] = include_queries! {
    "federated":
    "q6-union",
    "q1-union",
    "q14",
    "q12",
    "q1-split",
    "market-concentration",
    "score-by-zip",
};

/// Each table with its owners, all of whom have the same number of rows.
pub const OWNERS: &[(&str, &[&str])] = &[
    ("pooled_lineitem", &["north", "south"]),
    ("lineitem", &["north"]),
    ("part", &["south"]),
    ("orders", &["south"]),
    ("linestatus", &["south"]),
    ("trips", &["north", "south", "west"]),
    ("residents", &["regulator"]),
    ("scores", &["first_bank", "second_bank"]),
];

/// The first day is 1 January 1992.
const FIRST_DAY: i32 = 8035;
/// This spreads people's numbers over their domain.
const SSN_STEP: i64 = 199;

/// Draws the values of one owner's table from a seeded generator.
struct Sampler {
    random: ChaCha8Rng,
}

impl Sampler {
    fn whole(&mut self, low: i64, high: i64) -> Value {
        self.random.random_range(low..=high).into()
    }

    fn hundredths(&mut self, low: i64, high: i64) -> Value {
        Decimal::new(self.random.random_range(low..=high), 2).into()
    }

    fn one_of(&mut self, words: &[&'static str]) -> &'static str {
        words[self.random.random_range(0..words.len())]
    }

    /// Draws a quantity, a price, a discount, a tax and a return flag.
    fn sale(&mut self) -> Vec<Value> {
        let quantity = self.whole(1, 50);
        let price = self.hundredths(90_000, 10_500_000);
        vec![quantity, price, self.hundredths(0, 10), self.hundredths(0, 8), self.one_of(&["A", "N", "R"]).into()]
    }

    /// Draws the days of shipping, of commitment and of receipt.
    fn dates(&mut self) -> [Value; 3] {
        let ordered = FIRST_DAY + self.random.random_range(0..2400);
        let shipped = ordered + self.random.random_range(1..=121);
        let committed = ordered + self.random.random_range(30..=90);
        let received = shipped + self.random.random_range(1..=30);
        [shipped, committed, received].map(Value::Date)
    }

    fn row(&mut self, table: &str, id: i64, rows: i64) -> Vec<Value> {
        match table {
            "pooled_lineitem" => {
                let [shipped, ..] = self.dates();
                [self.sale(), vec![self.one_of(&["F", "O"]).into(), shipped]].concat()
            }
            "lineitem" => {
                let keys = vec![id.into(), self.whole(1, rows), self.whole(1, rows)];
                let mode = self.one_of(&["REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"]);
                [keys, self.sale(), self.dates().into(), vec![mode.into()]].concat()
            }
            "part" => {
                let grade = self.one_of(&["STANDARD", "SMALL", "MEDIUM", "LARGE", "ECONOMY", "PROMO"]);
                let finish = self.one_of(&["ANODIZED", "BURNISHED", "PLATED", "POLISHED", "BRUSHED"]);
                let metal = self.one_of(&["TIN", "NICKEL", "BRASS", "STEEL", "COPPER"]);
                vec![id.into(), format!("{grade} {finish} {metal}").into()]
            }
            "orders" => {
                vec![id.into(), self.one_of(&["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"]).into()]
            }
            "linestatus" => vec![id.into(), self.one_of(&["F", "O"]).into()],
            "trips" => vec![self.whole(1, 20), self.hundredths(0, 9000)],
            "residents" => vec![(id * SSN_STEP).into(), self.whole(10_000, 10_999)],
            _ => vec![(self.random.random_range(1..=rows) * SSN_STEP).into(), self.whole(300, 850)],
        }
    }
}

/// Returns one owner's rows of a table in [`OWNERS`]. They are the same on every run.
pub fn part(table: &str, owner: &str, rows: usize) -> Vec<Vec<Value>> {
    let seed = table.bytes().chain(owner.bytes()).fold(0u64, |seed, byte| seed.wrapping_mul(257) ^ u64::from(byte));
    let mut sampler = Sampler { random: ChaCha8Rng::seed_from_u64(seed) };
    (1..=rows as i64).map(|id| sampler.row(table, id, rows as i64)).collect()
}
