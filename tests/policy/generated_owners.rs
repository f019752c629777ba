//! Under a threshold on owners, a cell of a generated query is shown just if it stands on enough other owners and on no
//! dominant one, and is then the true one. SQLite lists the rows behind each cell.

use std::collections::{BTreeMap, BTreeSet};

use orq_engine::{Engine, Scheme, Value};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rusqlite::Connection;
use rusqlite::types::Value as Cell;

use super::every_use;
use super::owners::on_owners;
use crate::differential::seeds_or;
use crate::support::options;

const ANALYST: &str = "analyst";
const BANKS: [&str; 4] = [ANALYST, "beta", "gamma", "delta"];
const OTHER_OWNERS: usize = 2;
const MAX_PERCENT: i64 = 70;
const COLUMNS: &str = "customer SMALLINT, kind SMALLINT, amount SMALLINT";

type Row = Vec<Option<String>>;

/// Some rows to aggregate. `l` has an owner's column, and `d` has one only in SQLite.
struct Shape {
    rows: &'static str,
    /// For each mention of a table, this lists the same rows once for each of their owners there, and names that owner.
    mentions: &'static [(&'static str, &'static str)],
    columns: &'static [&'static str],
    /// A group may have no rows of a branch of a union.
    is_union: bool,
}

const LOANS: &str = "loans l WHERE true";
const PAIRS: &str = "loans l JOIN deposits d ON l.customer = d.customer WHERE true";
const LOANS_AND_MATCHES: &str = "loans l LEFT JOIN deposits d ON l.customer = d.customer WHERE true";
const MATCHED: &str = "loans l WHERE l.customer IN (SELECT customer FROM deposits)";
const MATCHED_BY_OWNER: &str =
    "loans l JOIN (SELECT DISTINCT customer, bank FROM deposits) d USING (customer) WHERE true";
const TOTALS: &str = "(SELECT bank, kind, sum(amount) AS amount FROM loans GROUP BY 1, 2) l WHERE true";
const OF_LOAN: &[&str] = &["l.kind", "l.amount"];
const OF_DEPOSIT: &[&str] = &["d.kind", "d.amount"];
const OF_BOTH: &[&str] = &["l.kind", "l.amount", "d.kind", "d.amount"];

const fn shape(
    rows: &'static str,
    mentions: &'static [(&'static str, &'static str)],
    columns: &'static [&'static str],
) -> Shape {
    Shape { rows, mentions, columns, is_union: false }
}

const SHAPES: &[Shape] = &[
    shape(LOANS, &[(LOANS, "l.bank")], OF_LOAN),
    shape("deposits d WHERE true", &[("deposits d WHERE true", "d.bank")], OF_DEPOSIT),
    shape(PAIRS, &[(PAIRS, "l.bank"), (PAIRS, "d.bank")], OF_BOTH),
    shape(LOANS_AND_MATCHES, &[(LOANS_AND_MATCHES, "l.bank"), (LOANS_AND_MATCHES, "d.bank")], OF_BOTH),
    shape(MATCHED, &[(MATCHED, "l.bank"), (MATCHED_BY_OWNER, "d.bank")], OF_LOAN),
    shape(TOTALS, &[(TOTALS, "l.bank")], OF_LOAN),
    shape(
        "(SELECT DISTINCT kind, amount FROM deposits) d WHERE true",
        &[("(SELECT DISTINCT kind, amount, bank FROM deposits) d WHERE true", "d.bank")],
        OF_DEPOSIT,
    ),
    Shape {
        rows: "(SELECT kind, amount FROM loans UNION ALL SELECT kind, amount FROM deposits) d WHERE true",
        mentions: &[("loans d WHERE true", "d.bank"), ("deposits d WHERE true", "d.bank")],
        columns: OF_DEPOSIT,
        is_union: true,
    },
];

/// Fills an engine under the thresholds, and SQLite, with the same random rows.
fn databases(random: &mut ChaCha8Rng, is_federated: bool) -> (Engine, Connection) {
    let terms = format!("other_owners = {OTHER_OWNERS}\nmax_share = 0.{MAX_PERCENT}");
    let mut options = options(Scheme::Clear);
    options.policy = Some(every_use() + &on_owners("loans", &terms) + &on_owners("deposits", &terms));
    options.federated = is_federated;
    let members = options.protocol.members() + 1;
    let owner = "bank TEXT GENERATED ALWAYS AS (CURRENT_USER) STORED";
    let schema = format!("CREATE TABLE loans ({owner}, {COLUMNS}); CREATE TABLE deposits ({COLUMNS})");
    let mut engine = Engine::new(&schema, options).unwrap();
    engine.over(orq_net::memory(members));
    let sqlite = Connection::open_in_memory().unwrap();
    for table in ["loans", "deposits"] {
        sqlite.execute_batch(&format!("CREATE TABLE {table} (bank TEXT, {COLUMNS})")).unwrap();
        for bank in BANKS {
            let mut rows = Vec::new();
            for _ in 0..random.random_range(1..10) {
                let amount = *[-9, -2, -1, 0, 1, 1, 2, 2, 2, 9].choose(random).unwrap();
                let row = [random.random_range(0..6), random.random_range(0..5i64).pow(2) / 6, amount];
                let row = row.map(|value| random.random_bool(0.93).then_some(value));
                let insert = format!("INSERT INTO {table} VALUES ('{bank}', ?, ?, ?)");
                sqlite.execute(&insert, rusqlite::params_from_iter(row)).unwrap();
                rows.push(Vec::from(row.map(|value| value.map_or(Value::Null, Value::from))));
            }
            engine.add_rows(table, bank, &rows).unwrap();
        }
    }
    (engine, sqlite)
}

fn select(sqlite: &Connection, sql: &str) -> Vec<Row> {
    let text = |cell: Cell| match cell {
        Cell::Integer(number) => Some(number.to_string()),
        Cell::Text(text) => Some(text),
        _ => None,
    };
    let mut statement = sqlite.prepare(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let columns = statement.column_count();
    let rows = statement.query_map([], |row| (0..columns).map(|at| row.get(at).map(text)).collect());
    rows.unwrap().map(Result::unwrap).collect()
}

fn as_texts(row: &[Value]) -> Row {
    row.iter().map(|value| (!value.is_null()).then(|| value.to_string())).collect()
}

#[derive(Clone, Copy)]
enum Function {
    Count,
    CountDistinct,
    Sum,
    Max,
}

const OWN: &str = "l.bank = 'analyst'";

struct Call {
    function: Function,
    column: &'static str,
    filter: String,
}

impl Call {
    fn sql(&self) -> String {
        let function = match self.function {
            Function::Count => "count(",
            Function::CountDistinct => "count(DISTINCT ",
            Function::Sum => "sum(",
            Function::Max => "max(",
        };
        format!("{function}{}) FILTER (WHERE {})", self.column, self.filter)
    }

    /// Returns an expression for the value that a row contributes, which is NULL if the call does not stand on it.
    fn value(&self) -> String {
        let is_counted = if matches!(self.function, Function::Sum) { "<> 0" } else { "IS NOT NULL" };
        format!("CASE WHEN {0} {is_counted} AND {1} THEN {0} END", self.column, self.filter)
    }

    /// Whether the other owners of these rows are enough, and none of them dominates.
    fn is_backed_by(&self, rows: &[&ListedRow]) -> bool {
        let mut values: BTreeMap<&str, Vec<i64>> = BTreeMap::new();
        for row in rows {
            if let Some((owner, value)) = row.other_owner().zip(row.value) {
                values.entry(owner).or_default().push(value);
            }
        }
        let is_spread = |size: fn(&Vec<i64>) -> i64| {
            let all: i64 = values.values().map(size).sum();
            values.values().all(|own| 100 * size(own) <= MAX_PERCENT * all)
        };
        let by_rows = is_spread(|values| values.len() as i64);
        let by_volume = is_spread(|values| values.iter().map(|value| value.abs()).sum());
        values.len() >= OTHER_OWNERS
            && match self.function {
                Function::Count => by_rows,
                Function::CountDistinct => is_spread(|values| BTreeSet::from_iter(values).len() as i64),
                Function::Sum => by_volume && is_spread(|values| values.iter().sum::<i64>().abs()),
                Function::Max => by_rows && by_volume,
            }
    }
}

/// One of the rows behind a query, with one of its owners.
struct ListedRow {
    mention: usize,
    keys: Row,
    owner: Option<String>,
    value: Option<i64>,
    /// Whether a finer cell that stands on the row is shown.
    is_covered: bool,
}

impl ListedRow {
    fn other_owner(&self) -> Option<&str> {
        self.owner.as_deref().filter(|owner| *owner != ANALYST)
    }
}

impl Shape {
    /// Whether the rows of each mention pass the test. Those of `l` need not, if they are the analyst's own.
    fn passes(&self, rows: &[&ListedRow], is_own: bool, test: impl Fn(&[&ListedRow]) -> bool) -> bool {
        let of_mention = |mention| Vec::from_iter(rows.iter().copied().filter(|row| row.mention == mention));
        let mentions = (usize::from(is_own)..self.mentions.len()).map(of_mention);
        let mut mentions = mentions.filter(|rows| !self.is_union || !rows.is_empty());
        mentions.all(|rows| test(&rows)) && !(self.is_union && rows.is_empty())
    }
}

/// Runs a random query under the thresholds, checks its rows and cells, and returns whether each cell was shown.
fn check_against_sqlite(seed: u64) -> Vec<bool> {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let (mut engine, sqlite) = databases(random, seed % 5 == 4);
    let shape = &SHAPES[seed as usize % SHAPES.len()];
    let has_owner_column = shape.mentions[0].1 == "l.bank";
    let key_count = random.random_range(0..3);
    let mut keys: Vec<&str> = shape.columns.sample(random, key_count).copied().collect();
    if has_owner_column && key_count > 0 && random.random_bool(0.3) {
        keys[random.random_range(0..key_count)] = "l.bank";
    }
    let mut condition = |on_owner: &str| match random.random_range(0..6) {
        0 if has_owner_column => on_owner.to_owned(),
        1 => format!("{} < 2", shape.columns.choose(random).unwrap()),
        _ => "true".to_owned(),
    };
    let filter = condition(OWN);
    let condition = condition("l.bank <> 'gamma'");
    let function = *[Function::Count, Function::CountDistinct, Function::Sum, Function::Sum, Function::Max]
        .choose(random)
        .unwrap();
    let call = Call { function, column: shape.columns.choose(random).unwrap(), filter };
    let is_rollup = key_count > 0 && random.random_bool(0.4);

    let list = keys.join(", ");
    let rest = format!("{} FROM {} AND {condition}", call.sql(), shape.rows);
    let sql = match key_count {
        0 => format!("SELECT 0, {rest}"),
        _ if is_rollup => format!("SELECT grouping({list}), {list}, {rest} GROUP BY ROLLUP ({list})"),
        _ => format!("SELECT 0, {list}, {rest} GROUP BY {list}"),
    };
    let context = format!("seed {seed}: {sql}");
    let answer = engine.run(&sql).unwrap_or_else(|error| panic!("{context}: {error}")).remove(0);
    let mut shown = BTreeMap::new();
    for row in &answer.rows {
        let row = as_texts(row);
        // The keys that a level leaves out are the last ones, and each has a bit in `grouping`.
        let level = key_count - row[0].as_ref().unwrap().parse::<u32>().unwrap().count_ones() as usize;
        assert!(shown.insert(row[1..=level].to_vec(), row[key_count + 1].clone()).is_none(), "{context}");
    }

    let mut listed = Vec::new();
    for (mention, (rows, owner)) in shape.mentions.iter().enumerate() {
        let value = call.value();
        let columns = [&[*owner, &value], &keys[..]].concat().join(", ");
        for row in select(&sqlite, &format!("SELECT {columns} FROM {rows} AND {condition}")) {
            let value = row[1].as_ref().map(|value| value.parse().unwrap());
            listed.push(ListedRow {
                mention,
                keys: row[2..].to_vec(),
                owner: row[0].clone(),
                value,
                is_covered: false,
            });
        }
    }

    let mut outcomes = Vec::new();
    for level in (if is_rollup { 0 } else { key_count }..=key_count).rev() {
        let list = keys[..level].join(", ");
        let plain =
            if level == 0 { format!("SELECT {rest}") } else { format!("SELECT {list}, {rest} GROUP BY {list}") };
        for truth in select(&sqlite, &plain) {
            let (group, truth) = truth.split_at(level);
            let context = format!("{context}: group {group:?}");
            let members = Vec::from_iter(listed.iter().filter(|row| row.keys.starts_with(group)));
            let is_own_group =
                keys.iter().zip(group).any(|(key, value)| *key == "l.bank" && value.as_deref() == Some(ANALYST));
            let has_own_rows = level == 0 || members.iter().any(|row| row.mention == 0 && row.other_owner().is_none());
            let is_large = shape.passes(&members, is_own_group || (call.filter == OWN && has_own_rows), |rows| {
                BTreeSet::from_iter(rows.iter().filter_map(|row| row.other_owner())).len() >= OTHER_OWNERS
            });
            let cell = shown.remove(group);
            assert_eq!(cell.is_some(), is_large, "{context} is {cell:?}");

            let behind = Vec::from_iter(members.iter().copied().filter(|row| row.value.is_some()));
            let uncovered = Vec::from_iter(behind.iter().copied().filter(|row| !row.is_covered));
            let is_backed = |rows: &[&ListedRow]| {
                shape.passes(rows, is_own_group || call.filter == OWN, |rows| call.is_backed_by(rows))
            };
            let is_shown = is_large && is_backed(&behind) && (uncovered.is_empty() || is_backed(&uncovered));
            assert_eq!(cell.flatten(), truth[0].clone().filter(|_| is_shown), "{context}");
            for row in listed.iter_mut().filter(|row| is_shown && row.keys.starts_with(group)) {
                row.is_covered = true;
            }
            outcomes.push(is_shown);
        }
    }
    assert!(shown.is_empty(), "{context}: there are no groups {shown:?}");
    outcomes
}

#[test]
fn a_cell_is_shown_just_if_it_stands_on_enough_other_owners_and_no_dominant_one() {
    let seeds = seeds_or(0..96);
    let outcomes = Vec::from_iter(seeds.clone().flat_map(check_against_sqlite));
    let shown = outcomes.iter().filter(|is_shown| **is_shown).count();
    assert!(shown.min(outcomes.len() - shown) >= seeds.count() / 2, "{shown} of {} cells were shown", outcomes.len());
}

/// Own groups keep their rows, but a window over them needs what it would need if they were anybody's.
#[test]
fn a_window_is_shown_just_if_all_its_groups_have_enough_other_owners() {
    let mut outcomes = BTreeSet::new();
    for seed in seeds_or(0..8) {
        let (mut engine, sqlite) = databases(&mut ChaCha8Rng::seed_from_u64(seed), false);
        let own = format!("count(*) FILTER (WHERE {OWN})");
        let groups = "FROM loans l GROUP BY kind, customer < 3";
        let sql = format!("SELECT kind, {own}, count(*) OVER (PARTITION BY kind) {groups}");
        let truth = format!(
            "WITH g AS (SELECT kind, {own} AS own, count(DISTINCT bank) FILTER (WHERE NOT {OWN}) AS others {groups}),
             w AS (SELECT *, count(*) OVER p AS n, min(others) OVER p AS fewest FROM g WINDOW p AS (PARTITION BY kind))
             SELECT kind, own, CASE WHEN fewest >= {OTHER_OWNERS} THEN n END FROM w
             WHERE own > 0 OR others >= {OTHER_OWNERS}"
        );
        let mut shown = Vec::from_iter(engine.run(&sql).unwrap()[0].rows.iter().map(|row| as_texts(row)));
        let mut wanted = select(&sqlite, &truth);
        shown.sort();
        wanted.sort();
        assert_eq!(shown, wanted, "seed {seed}");
        outcomes.extend(shown.iter().map(|row| row[2].is_some()));
    }
    assert_eq!(outcomes.len(), 2, "some windows are shown, and some withheld");
}
