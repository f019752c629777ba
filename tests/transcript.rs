//! Checks the views of a party and of the analyst: all that they see of a query, from the owners' shares to the result.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use orq_engine::{Engine, Options, Scheme, SortChoice, Value};
use orq_mpc::Reason;
use orq_net::{StreamId, Tapped, memory_with_tap};

use crate::support::{engine_with, in_blocks, options};

const ROWS: i64 = 200;
pub const ANALYST: usize = 3;
const SCHEMA: &str = "CREATE TABLE people (id INTEGER PRIMARY KEY, town SMALLINT, name VARCHAR(6));
                      CREATE TABLE visits (person INTEGER, fee DECIMAL(6,2));";

const QUERIES: [&str; 7] = [
    "SELECT id, upper(name) FROM people WHERE town > 3 AND name LIKE '%a%'",
    "SELECT town, count(*), avg(fee), max(name) FROM people LEFT JOIN visits ON person = id GROUP BY town",
    "SELECT name FROM people WHERE town NOT IN (SELECT person FROM visits) ORDER BY name DESC LIMIT 5",
    "SELECT id, rank() OVER w, lag(name) OVER w FROM people WINDOW w AS (PARTITION BY town ORDER BY name)",
    "SELECT count(DISTINCT town), sum(fee) FROM people JOIN visits ON person BETWEEN town AND town + 2",
    "SET max_join_rows = 500; SELECT name, fee FROM people JOIN visits ON person = town AND id < 2",
    "SELECT id, fee FROM people ASOF JOIN visits ON person <= town \
     WHERE EXISTS (SELECT 1 FROM visits WHERE (person = id OR person = town) AND fee BETWEEN -id AND town)",
];

/// These run under [`NOISE`].
const NOISY_QUERIES: [&str; 2] = [
    "SELECT name, count(*), avg(least(greatest(fee, 0), 9)) FROM people JOIN visits ON person = id GROUP BY name",
    "SELECT town > 3, median(least(greatest(town, 0), 9)), count(*) FROM people GROUP BY 1",
];
const NOISE: &str = "[[grant]]\ncolumns = ['*']\nto = ['*']\nuses = ['filter', 'join', 'group', 'avg', 'median']\n\
                     [[noise]]\ntable = 'people'\nperson = 'id'\nepsilon = 0.1\nbudget = 1\ndelta = 0.5\n\
                     [[noise]]\ntable = 'visits'\nperson = 'person'\nmax_rows = 2\nepsilon = 0.1\nbudget = 1\ndelta = 0.5\n";

/// Maps a row's number to a person's town and name, and a visit's person and fee.
type Data = fn(i64) -> [Value; 4];

const EQUAL: Data = |_| [0.into(), "".into(), 0.into(), 0.into()];
const NULLS: Data = |_| [const { Value::Null }; 4];
const MIXED: Data = |row| [(row % 9).into(), format!("a{row}").into(), (row * 7 % 300).into(), (row - 90).into()];

/// One direction of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Channel {
    from: usize,
    to: usize,
    stream: StreamId,
}

#[derive(Default)]
pub struct Transcript {
    messages: BTreeMap<Channel, Vec<Vec<u8>>>,
    /// These are the values that party 0 saw opened, as bytes.
    pub openings: Vec<(Reason, Vec<u8>)>,
    rows: Vec<Vec<Value>>,
    pub error: Option<String>,
}

fn record(sql: &str, sort: SortChoice, data: Data) -> Transcript {
    record_under(Scheme::Rep3, sql, sort, data)
}

fn record_under(scheme: Scheme, sql: &str, sort: SortChoice, data: Data) -> Transcript {
    let transcript = record_even_if_it_fails(scheme, sql, sort, data);
    assert_eq!(transcript.error, None, "{sql}");
    transcript
}

fn record_even_if_it_fails(scheme: Scheme, sql: &str, sort: SortChoice, data: Data) -> Transcript {
    record_with(options(scheme), sql, sort, data)
}

fn record_with(mut options: Options, sql: &str, sort: SortChoice, data: Data) -> Transcript {
    let scheme = options.protocol;
    let mut people = Vec::new();
    let mut visits = Vec::new();
    for row in 0..ROWS {
        let [town, name, person, fee] = data(row);
        people.push(vec![row.into(), town, name]);
        visits.push(vec![person, fee]);
    }
    options.sort = sort;
    options.policy = NOISY_QUERIES.contains(&sql).then(|| NOISE.to_owned());
    watch(engine_with(SCHEMA, &[("people", people), ("visits", visits)], options), scheme, sql, |_| {})
}

/// Runs the query. Each message passes `change` on its way.
pub fn watch(
    mut engine: Engine,
    scheme: Scheme,
    sql: &str,
    change: impl Fn(&mut Tapped<'_>) + Send + Sync + 'static,
) -> Transcript {
    let transcript = Arc::new(Mutex::new(Transcript::default()));
    let tapped = transcript.clone();
    let observed = transcript.clone();
    let tap = move |mut sent: Tapped<'_>| {
        change(&mut sent);
        let channel = Channel { from: sent.from, to: sent.to, stream: sent.stream };
        tapped.lock().unwrap().messages.entry(channel).or_default().push(sent.message.clone());
    };
    engine.over(memory_with_tap(scheme.members() + 1, Arc::new(tap)));
    let observer = move |reason, opened: &orq_mpc::Opened| {
        let numbers = Vec::from_iter(opened.numbers.iter().map(|numbers| numbers.to_vec()));
        observed.lock().unwrap().openings.push((reason, format!("{:?} {numbers:?}", opened.planes).into_bytes()));
    };
    engine.observe(0, Arc::new(observer));
    let outcome = engine.run(sql);
    let transcript = std::mem::take(&mut *transcript.lock().unwrap());
    match outcome {
        Ok(mut answers) => Transcript { rows: answers.remove(0).rows, ..transcript },
        Err(error) => Transcript { error: Some(error.to_string()), ..transcript },
    }
}

/// A passed check opens one zero bit, whatever the rows.
fn is_passed_check((reason, opened): &(Reason, Vec<u8>)) -> bool {
    *reason == Reason::Verdict && opened == b"[(1, [0])] []"
}

impl Transcript {
    fn sizes(&self) -> Vec<(Channel, Vec<usize>)> {
        self.messages.iter().map(|(&channel, messages)| (channel, messages.iter().map(Vec::len).collect())).collect()
    }

    /// Lanes that run side by side share one line to the dealer, in any order.
    pub fn unordered_sizes(&self, scheme: Scheme) -> Vec<(Channel, Vec<usize>)> {
        let mut sizes = self.sizes();
        for (channel, lengths) in &mut sizes {
            if Some(channel.to) == scheme.dealer() {
                lengths.sort();
            }
        }
        sizes
    }

    pub fn pieces_shared(&self) -> usize {
        self.shares().filter(|(channel, _)| (channel.from, channel.to) == (ANALYST, 0)).map(|(_, all)| all.len()).sum()
    }

    /// Each run of a protocol has a shard of its own.
    pub fn protocols_started(&self) -> u16 {
        self.messages.keys().map(|channel| channel.stream.shard).max().unwrap()
    }

    /// Counts the owners' orders that were found true.
    pub fn checks_passed(&self) -> usize {
        self.openings.iter().filter(|opening| is_passed_check(opening)).count()
    }

    fn received_by(&self, member: usize) -> impl Iterator<Item = &Vec<u8>> {
        self.shares().filter(move |(channel, _)| channel.to == member).flat_map(|(_, messages)| messages)
    }

    /// Returns the messages of all but the first lane, on which the members compare public facts and report statistics.
    fn shares(&self) -> impl Iterator<Item = (&Channel, &Vec<Vec<u8>>)> {
        self.messages.iter().filter(|(channel, _)| (channel.stream.shard, channel.stream.lane) != (0, 0))
    }

    /// Returns every bit that the analyst can reconstruct.
    fn delivered(&self) -> Vec<u8> {
        let shares = Vec::from_iter(self.received_by(ANALYST));
        assert_eq!(shares.len(), 3);
        (0..shares[0].len()).map(|at| shares[0][at] ^ shares[1][at] ^ shares[2][at]).collect()
    }
}

#[test]
fn sizes_do_not_depend_on_the_data() {
    for (sql, sort) in QUERIES.iter().zip([SortChoice::Radix, SortChoice::Radix, SortChoice::Network].iter().cycle()) {
        let [equal, nulls, mixed] = [EQUAL, NULLS, MIXED].map(|data| record(sql, *sort, data).sizes());
        assert!(equal.len() > 3 && equal == nulls && equal == mixed, "{sql}");
    }
}

/// On equal rows, anything sent without a fresh mask would repeat or lean towards zero.
#[test]
fn what_a_member_receives_never_repeats_and_looks_uniform() {
    for sql in QUERIES {
        let runs = [SortChoice::Radix, SortChoice::Quick].map(|sort| record(sql, sort, EQUAL));
        assert_fresh_and_uniform(&runs, sql);
    }
}

pub fn assert_fresh_and_uniform(runs: &[Transcript], sql: &str) {
    for member in 0..=ANALYST {
        let mut seen = HashSet::new();
        let mut ones = 0;
        let mut bits = 0;
        for message in runs.iter().flat_map(|run| run.received_by(member)) {
            // The last byte of a plane may be partly unused, so a piece is long enough to hold 64 random bits.
            let pieces = message.as_chunks::<64>().0;
            assert!(pieces.iter().all(|piece| seen.insert(piece)), "member {member} sees a repeat in {sql}");
            ones += pieces.as_flattened().iter().map(|byte| byte.count_ones() as usize).sum::<usize>();
            bits += pieces.len() * 512;
        }
        assert!(bits < 50_000 || (45..52).contains(&(ones * 100 / bits)), "{ones} ones in {bits} bits: {sql}");
    }
}

/// On equal rows, a triple, pad or mask that served twice would make a party's messages repeat.
#[test]
fn the_other_protocols_send_the_same_sizes_and_use_no_correlation_twice() {
    // The second query moves rows along the permutations that the first has stored.
    let sql = "SELECT sum(fee * town) FROM people JOIN visits ON person = id;".repeat(2);
    for scheme in ["rep4", "two", "dealer:3"].map(|name| name.parse::<Scheme>().unwrap()) {
        let runs = [EQUAL, EQUAL, MIXED].map(|data| record_under(scheme, &sql, SortChoice::Radix, data));
        let [equal, mixed] = [&runs[0], &runs[2]].map(|run| run.unordered_sizes(scheme));
        assert!(equal == mixed, "{scheme}");
        let mut pieces = Vec::new();
        for (channel, messages) in runs[..2].iter().flat_map(Transcript::shares) {
            if channel.to < scheme.parties() {
                let sent = messages.iter().flat_map(|message| message.as_chunks::<64>().0);
                pieces.extend(sent.map(|piece| (channel.from, channel.to, piece)));
            }
        }
        pieces.sort_unstable();
        assert!(pieces.len() > 5000 && pieces.windows(2).all(|pair| pair[0] != pair[1]), "{scheme}");
    }
}

#[test]
fn only_fresh_orders_and_verdicts_are_opened() {
    for (sql, sort) in QUERIES.iter().flat_map(|sql| [(sql, SortChoice::Radix), (sql, SortChoice::Quick)]) {
        let runs = [(); 2].map(|_| record(sql, sort, EQUAL));
        // Each check of an owner's order has a protocol of its own, and the query's has the check of the key.
        assert_eq!(runs[0].checks_passed(), usize::from(runs[0].protocols_started()), "{sql}");
        assert_only_fresh_orders(&runs, sql);
    }
}

pub fn assert_only_fresh_orders(runs: &[Transcript], sql: &str) {
    let mut seen = HashSet::new();
    for (reason, opened) in runs.iter().flat_map(|run| &run.openings).filter(|(reason, _)| *reason != Reason::Verdict) {
        assert!([Reason::ShuffledPermutation, Reason::ShuffledComparison].contains(reason), "{reason:?} in {sql}");
        assert!(opened.len() < 200 || seen.insert(opened), "an opening repeats in {sql}");
    }
}

#[test]
fn in_blocks_sizes_are_as_public_and_messages_as_fresh() {
    let record = |scheme, sql, sort, data| record_with(in_blocks(scheme, 48), sql, sort, data);
    for sql in [QUERIES[1], QUERIES[3], QUERIES[5]] {
        let [equal, mixed] = [EQUAL, MIXED].map(|data| record(Scheme::Rep3, sql, SortChoice::Radix, data));
        assert!(mixed.error.is_none() && equal.sizes() == mixed.sizes(), "{sql}");
        let runs = [equal, record(Scheme::Rep3, sql, SortChoice::Quick, EQUAL)];
        assert_fresh_and_uniform(&runs, sql);
        let allowed = [Reason::ShuffledPermutation, Reason::ShuffledComparison, Reason::Verdict];
        assert!(runs.iter().flat_map(|run| &run.openings).all(|(reason, _)| allowed.contains(reason)), "{sql}");
    }
    let sql = "SELECT sum(fee * town) FROM people JOIN visits ON person = id";
    for scheme in ["rep4", "two", "dealer:3"].map(|name| name.parse::<Scheme>().unwrap()) {
        let [equal, mixed] = [EQUAL, MIXED].map(|data| record(scheme, sql, SortChoice::Radix, data));
        assert!(mixed.error.is_none() && equal.unordered_sizes(scheme) == mixed.unordered_sizes(scheme), "{scheme}");
    }
}

/// Each run draws other noise, and so shows other groups and numbers.
#[test]
fn no_party_sees_anything_of_the_noise() {
    for scheme in ["rep3", "rep4", "two", "dealer:3"].map(|name| name.parse::<Scheme>().unwrap()) {
        for sql in NOISY_QUERIES {
            let runs = [EQUAL, EQUAL, MIXED].map(|data| record_under(scheme, sql, SortChoice::Radix, data));
            assert!(runs.iter().all(|run| run.unordered_sizes(scheme) == runs[0].unordered_sizes(scheme)), "{scheme}");
            let mut seen = HashSet::new();
            assert!(runs.iter().all(|run| run.checks_passed() == runs[0].checks_passed()), "{scheme}");
            let openings = runs.iter().flat_map(|run| &run.openings);
            for (reason, opened) in openings.filter(|opening| !is_passed_check(opening)) {
                assert!([Reason::ShuffledPermutation, Reason::Masked].contains(reason), "{reason:?} in {sql}");
                assert!(*reason == Reason::Masked || opened.len() < 200 || seen.insert(opened), "{scheme}: {sql}");
            }
            if scheme == Scheme::Rep3 {
                assert_fresh_and_uniform(&runs[..2], sql);
            }
        }
    }
}

#[test]
fn an_empty_result_is_all_zeros() {
    for sql in [
        "SELECT * FROM people WHERE town > 50",
        "SELECT town, sum(fee), min(name) FROM people JOIN visits ON person = id GROUP BY town HAVING count(*) > 150",
        "SELECT name, town FROM people WHERE id + town < 0 ORDER BY name LIMIT 20",
    ] {
        let transcript = record(sql, SortChoice::Auto, MIXED);
        assert!(transcript.rows.is_empty());
        let delivered = transcript.delivered();
        assert!(delivered.len() > 100, "{sql}");
        assert!(delivered.iter().all(|&byte| byte == 0), "{sql}");
    }
}

/// The two sets of data differ in the rows that are filtered out, in where those stand, and in the values under NULLs.
#[test]
fn the_analyst_gets_the_same_bits_for_the_same_result() {
    let first: Data = |row| [row.into(), "a".into(), row.into(), row.into()];
    let second: Data = |row| {
        let town = if row >= ROWS - 10 { row - (ROWS - 10) } else { 1000 - row };
        [town.into(), if town < 5 { "a" } else { "secret" }.into(), Value::Null, 1.into()]
    };
    for sql in [
        "SELECT town, CASE WHEN town < 5 THEN name END FROM people WHERE town < 10 ORDER BY town LIMIT 150",
        "SELECT town, count(*), avg(town), 7 / (town - 3) FROM people WHERE town < 10 GROUP BY town ORDER BY 1 DESC LIMIT 150",
        "SELECT town * 0, town / 2, -town, TRY_CAST(town * 100 AS DECIMAL(2)) FROM people WHERE town < 10 ORDER BY town + id * 0",
    ] {
        let [first, second] = [first, second].map(|data| record(sql, SortChoice::Auto, data));
        assert_eq!((first.rows.len(), &first.rows), (10, &second.rows));
        assert_eq!(first.delivered(), second.delivered(), "{sql}");
    }
}

/// The two sets of data give the same result, and differ in what a step that loses something was given.
#[test]
fn the_analyst_gets_no_operand_that_the_result_does_not_determine() {
    let first: Data = |row| [(200 + row % 2 * 2).into(), "a".into(), 4.into(), 1.into()];
    let second: Data = |row| [201.into(), "A".into(), if row < 100 { 4.into() } else { Value::Null }, 1.into()];
    for sql in [
        "SELECT avg(person) + 1 FROM visits",
        "SELECT TRY_CAST(DATE '2000-01-01' + max(town) * 100000 AS DATE) FROM people",
        "SELECT 2 * sum(person) / count(person), count(*) FROM visits",
        "SELECT max(town) * 0, max(town) / 100, max(town) / 10000000.0, round(max(town), -1) + 1 FROM people",
        "SELECT TRY_CAST(max(town) AS DECIMAL(2)), upper(max(name)) || '!', NOT max(town) > 5 FROM people",
        "SELECT CAST(max(town) AS DOUBLE PRECISION) * 1e-15, max(town) - min(town) + 2 * min(town) FROM people",
    ] {
        let [first, second] = [first, second].map(|data| record(sql, SortChoice::Auto, data));
        assert_eq!((&first.rows, first.delivered()), (&second.rows, second.delivered()), "{sql}");
    }
}

#[test]
fn a_cast_that_fails_shows_the_parties_nothing_and_the_analyst_one_bit() {
    let sql = "SELECT id, name, CAST(town AS DECIMAL(1)) FROM people ORDER BY id";
    let one_fails: Data = |row| [if row == 7 { 10 } else { row % 9 }.into(), "secret".into(), 0.into(), 0.into()];
    let [failed, passed] =
        [one_fails, MIXED].map(|data| record_even_if_it_fails(Scheme::Rep3, sql, SortChoice::Radix, data));
    assert!(failed.error.as_ref().is_some_and(|error| error.contains("CAST of town")) && passed.error.is_none());
    assert_eq!(failed.sizes(), passed.sizes());
    assert_eq!(failed.delivered().iter().map(|byte| byte.count_ones()).sum::<u32>(), 1);
}

#[test]
fn rows_that_the_analyst_sorts_leave_shuffled_and_valid_ones_first() {
    let sql = "SELECT id FROM people WHERE town < 3 ORDER BY id";
    let [first, second] = [(); 2].map(|_| record(sql, SortChoice::Radix, MIXED));
    assert_eq!(first.rows, Vec::from_iter((0..ROWS).filter(|id| id % 9 < 3).map(|id| [id.into()])));
    let [first, second] = [first, second].map(|run| run.delivered());
    let valid = Vec::from_iter((0..ROWS as usize).map(|row| first[row / 8] >> (row % 8) & 1 == 1));
    assert_eq!(valid, Vec::from_iter((0..ROWS).map(|row| row < 68)));
    assert_ne!(first, second);
}
