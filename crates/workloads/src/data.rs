//! The schema and its synthetic rows, which are the same on every run.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use orq_catalog::{Decimal, Value};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const SCHEMA: &str = include_str!("../schema.sql");

/// The sizes for which the rows fit the schema.
pub const SIZES: RangeInclusive<usize> = 100..=5_000_000;

const ROWS_PER_PERSON: usize = 5;
/// The first day is 1 January 2024.
const FIRST_DAY: i32 = 19_723;

/// One table's rows, made as they are read.
pub struct Table {
    pub name: &'static str,
    pub header: &'static str,
    rows: Range<usize>,
    sampler: Sampler,
    make_row: MakeRow,
}

type MakeRow = fn(&mut Sampler, usize) -> Vec<Value>;

impl Iterator for Table {
    type Item = Vec<Value>;

    fn next(&mut self) -> Option<Vec<Value>> {
        let index = self.rows.next()?;
        Some((self.make_row)(&mut self.sampler, index))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rows.size_hint()
    }
}

impl ExactSizeIterator for Table {}

/// Draws the values of one table from a seeded generator.
struct Sampler {
    random: ChaCha8Rng,
    people: i64,
}

impl Sampler {
    fn among(&mut self, range: RangeInclusive<i64>) -> i64 {
        self.random.random_range(range)
    }

    fn number(&mut self, range: RangeInclusive<i64>) -> Value {
        self.among(range).into()
    }

    fn person(&mut self) -> Value {
        self.number(1..=self.people)
    }

    /// Draws from a skewed distribution, in which low codes are the common ones.
    fn code(&mut self, most: i64) -> Value {
        let ceiling = self.among(1..=most);
        let ceiling = self.among(1..=ceiling);
        self.number(1..=ceiling)
    }

    fn day(&mut self) -> Value {
        Value::Date(FIRST_DAY + self.among(0..=180) as i32)
    }

    fn money(&mut self, cents: RangeInclusive<i64>) -> Value {
        Decimal::new(self.among(cents), 2).into()
    }
}

/// Returns the schema's tables. The largest have `size` rows.
pub fn tables(size: usize) -> Vec<Table> {
    let people = (size / ROWS_PER_PERSON).max(1) as i64;
    // Each table is seeded with its position in the list.
    let mut seed = 0;
    let mut table = |name, header, rows: usize, make_row: MakeRow| {
        let sampler = Sampler { random: ChaCha8Rng::seed_from_u64(seed), people };
        seed += 1;
        Table { name, header, rows: 0..rows, sampler, make_row }
    };
    vec![
        table("findings", "patient,illness,found", size, |sampler, _| {
            vec![sampler.person(), sampler.code(40), sampler.day()]
        }),
        table("prescriptions", "patient,drug,filled", size, |sampler, _| {
            vec![sampler.person(), sampler.code(25), sampler.day()]
        }),
        table("addresses", "patient,postcode", size / 4, |sampler, _| {
            vec![sampler.person(), sampler.number(40_000..=40_049)]
        }),
        table("study", "patient", size / 20, |sampler, index| vec![(index as i64 * 4 + sampler.among(1..=4)).into()]),
        table("policies", "holder,own_share", size / 4, |sampler, _| vec![sampler.person(), sampler.money(0..=60)]),
        table("bills", "patient,illness,amount", size / 2, |sampler, _| {
            vec![sampler.person(), sampler.code(300), sampler.money(500..=2_000_000)]
        }),
        table("chapters", "illness,chapter", 400, |sampler, index| {
            vec![(index % 300 + 1).into(), sampler.number(1..=12)]
        }),
        table("logins", "person,hash", size, |sampler, _| {
            let password = sampler.among(1..=50) as u128;
            vec![sampler.person(), format!("{:032x}", password.wrapping_mul(u128::MAX / 0x9e37_79b9)).into()]
        }),
        table("scores", "person,points,issued", size, |sampler, _| {
            vec![sampler.person(), sampler.number(300..=850), sampler.number(2023..=2025)]
        }),
        table("products", "product,lowest,highest", size / 8, |sampler, index| {
            let lowest = sampler.among(300..=820);
            vec![index.into(), lowest.into(), sampler.number(lowest - 5..=lowest + 50)]
        }),
        table("rides", "firm,price", size, |sampler, _| vec![sampler.code(16), sampler.money(0..=12_000)]),
        table("borrowers", "customer,grade,salary,age", size / 2, |sampler, index| {
            vec![
                customer(sampler, index),
                sampler.number(1..=8),
                sampler.number(15_000..=140_000),
                sampler.number(18..=70),
            ]
        }),
        table("buyers", "customer,spent,subscribes", size / 2, |sampler, index| {
            vec![customer(sampler, index), sampler.money(0..=800_000), (sampler.among(0..=2) == 0).into()]
        }),
    ]
}

/// Draws an identifier that is unique in its table. Two tables have about half of theirs in common.
fn customer(sampler: &mut Sampler, index: usize) -> Value {
    format!("C-{:08}", index as i64 * 2 + sampler.among(0..=1)).into()
}

/// Writes `schema.sql` and the [`tables`] of this size into `dir`, and replaces files of the same names.
pub fn generate(size: usize, dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    for table in tables(size) {
        let mut file = BufWriter::new(File::create(dir.join(table.name).with_extension("csv"))?);
        writeln!(file, "{}", table.header)?;
        // No synthetic text needs quotes.
        for row in table {
            let cells: Vec<String> = row.iter().map(ToString::to_string).collect();
            writeln!(file, "{}", cells.join(","))?;
        }
        file.flush()?;
    }
    fs::write(dir.join("schema.sql"), SCHEMA)
}
