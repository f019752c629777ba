//! Each leak is taken with every owner's consent and not without, and shows no more than its name says.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use orq_engine::{Engine, Rule, Scheme, SortChoice, Value};
use orq_mpc::{Form, Reason, SharedInput};
use orq_net::{Tapped, memory_with_tap};

use super::{StreamSizes, grant, relax};
use crate::support::options;

const ROWS: i64 = 240;
const SCHEMA: &str = "CREATE TABLE people (id BIGINT PRIMARY KEY, age INTEGER NOT NULL, town INTEGER NOT NULL);
                      CREATE TABLE cards (holder BIGINT, score INTEGER NOT NULL);";
const JOIN: &str = "SELECT count(*), sum(age * score) FROM people JOIN cards ON id = holder";
const LISTING: &str = "SELECT town, score FROM people JOIN cards ON id = holder ORDER BY town, score";
const KEYS: &str = r#""people.id", "cards.holder""#;
const ALL: &str = r#""*""#;
const EVERYONE: &str = "analyst bank office party0 party1 party2";

/// Maps a row's number to a person's age and town, and a card's holder and score.
type Data = fn(i64) -> [Option<i64>; 4];

/// The first two have as many adults, matches and rows in each town, and differ in all else.
const FIRST: Data = |row| [row % 20, row % 6, row / 2 * 3, row].map(Some);
const SECOND: Data = |row| {
    let holder = if row < 80 { None } else { Some(row - 80) };
    [Some(if row < 24 { 50 + row } else { 3 }), Some(row / 40 * 7), holder, Some(1000 - 3 * row)]
};
const OTHER: Data = |row| [30, row, 5, 0].map(Some);

struct Run {
    rows: Vec<Vec<Value>>,
    revealed: Vec<String>,
    sizes: Vec<StreamSizes>,
    /// These are the planes that the parties opened by consent.
    opened: Vec<Vec<u64>>,
}

fn run_under(protocol: Scheme, sql: &str, rules: &str, data: Data) -> Run {
    let mut options = options(protocol);
    options.federated = true;
    options.sort = SortChoice::Radix;
    options.network = "0ms,1Mbit".parse().unwrap();
    options.policy = Some(grant(r#""people.*", "cards.*""#) + rules);
    // A size pays here by shrinking the parties' last sort, and a match must not give way to predicate transfer.
    options.disabled = vec![Rule::AnalystFinishes, Rule::PredicateTransfer];
    let mut engine = Engine::new(SCHEMA, options).unwrap();
    let row = |row: i64| {
        let [age, town, holder, score] = data(row).map(Value::from);
        (vec![row.into(), age, town], vec![holder, score])
    };
    let (people, cards): (Vec<_>, Vec<_>) = (0..ROWS).map(row).unzip();
    engine.add_rows("people", "office", &people).unwrap();
    engine.add_rows("cards", "bank", &cards).unwrap();

    let sizes = Arc::new(Mutex::new(BTreeMap::<_, Vec<_>>::new()));
    let opened = Arc::new(Mutex::new(Vec::new()));
    let tapped = sizes.clone();
    let observed = opened.clone();
    let tap = move |sent: Tapped<'_>| {
        // The first lane carries the policy's text, which differs between the runs that are compared.
        if (sent.stream.shard, sent.stream.lane) != (0, 0) {
            tapped.lock().unwrap().entry((sent.from, sent.to, sent.stream)).or_default().push(sent.message.len());
        }
    };
    engine.over(memory_with_tap(protocol.members() + 1, Arc::new(tap)));
    let observer = move |reason, opened: &orq_mpc::Opened| {
        if reason == Reason::AllowedLeak {
            observed.lock().unwrap().extend(opened.planes.iter().map(|(_, words)| words.clone()));
        }
    };
    engine.observe(0, Arc::new(observer));

    let json = |text: String| serde_json::from_str::<serde_json::Value>(&text).unwrap()["revealed"].clone();
    let predicted = json(engine.explain(sql).unwrap()[0].json());
    let answer = engine.run(sql).unwrap().remove(0);
    assert_eq!(predicted, json(answer.stats.to_json()), "{sql}");
    let revealed = answer.stats.revealed.iter().map(|leak| format!("{} to {}", leak.what, leak.to.join(" "))).collect();
    let mut streams = Vec::new();
    for (&(from, to, _), sizes) in sizes.lock().unwrap().iter() {
        streams.push(StreamSizes { from, to, messages: sizes.clone() });
    }
    streams.sort();
    let opened = opened.lock().unwrap().clone();
    Run { rows: answer.rows, revealed, sizes: streams, opened }
}

fn run(sql: &str, rules: &str, data: Data) -> Run {
    run_under(Scheme::Rep3, sql, rules, data)
}

/// The parts of a `[[relax]]` rule, with its lists written as in a policy.
struct Consent<'a> {
    leak: &'a str,
    columns: &'a str,
    to: &'a str,
}

/// Returns the runs with consent on each set of data, and checks that their answers are those of runs without.
fn taken_only_by_consent(sql: &str, consent: Consent<'_>, learners: &str) -> [Run; 3] {
    let Consent { leak, columns, to } = consent;
    let [strict, allowed] =
        ["", &relax(leak, columns, to)].map(|rules| [FIRST, SECOND, OTHER].map(|data| run(sql, rules, data)));
    for (without, with) in strict.iter().zip(&allowed) {
        assert_eq!((&without.revealed[..], &without.opened[..]), (&[][..], &[][..]));
        assert!(without.sizes == strict[0].sizes, "traffic follows the data without consent");
        assert_eq!(with.revealed, [format!("{leak} to {learners}")]);
        assert_eq!(with.rows, without.rows);
    }
    assert!(allowed[0].sizes == allowed[1].sizes, "traffic tells more than {leak}");
    let bytes = |run: &Run| run.sizes.iter().flat_map(|stream| &stream.messages).sum::<usize>();
    assert!(bytes(&allowed[0]) < bytes(&strict[0]), "{leak} bought nothing");

    // It is not enough to consent for one column too few, or to give another consent for the right columns.
    let fewer = columns.split_once(", ").map_or(r#""cards.score""#, |(_, rest)| rest);
    let too_little = match leak {
        // An owner that is trusted with the other's key needs no consent for its own.
        "values" => [relax(leak, fewer, r#""notary""#), relax("row_counts", columns, to)],
        _ => [relax(leak, fewer, to), relax(leak, columns, r#""office""#)],
    };
    for rules in too_little {
        let run = run(sql, &rules, FIRST);
        assert!(run.revealed.is_empty() && run.sizes == strict[0].sizes, "{:?} under {rules}", run.revealed);
    }
    allowed
}

fn ones(planes: &[Vec<u64>]) -> u32 {
    planes.iter().flatten().map(|word| word.count_ones()).sum()
}

#[test]
fn row_counts() {
    let sql = "SELECT max(score) FROM people JOIN cards ON id = holder WHERE age >= 18";
    let consent = Consent { leak: "row_counts", columns: r#""people.age""#, to: ALL };
    let [first, _, other] = taken_only_by_consent(sql, consent, EVERYONE);
    assert!(first.opened.is_empty() && first.sizes != other.sizes);
}

#[test]
fn join_size() {
    let consent = Consent { leak: "join_size", columns: KEYS, to: ALL };
    let [first, second, other] = taken_only_by_consent(LISTING, consent, EVERYONE);
    assert_eq!([&first, &second, &other].map(|run| ones(&run.opened)), [160, 160, 240]);
    let again = run(LISTING, &relax("join_size", KEYS, ALL), FIRST);
    assert_ne!(first.opened, again.opened, "the valid bits were opened without a fresh shuffle");
}

#[test]
fn a_size_needs_consent_on_the_columns_of_filters_too() {
    let sql = "SELECT town, score FROM people JOIN cards ON id = holder WHERE age < score ORDER BY town, score";
    assert_eq!(run(sql, &relax("join_size", KEYS, ALL), FIRST).revealed, [""; 0]);
    let all = format!(r#"{KEYS}, "people.age", "cards.score""#);
    assert_eq!(run(sql, &relax("join_size", &all, ALL), FIRST).revealed, [format!("join_size to {EVERYONE}")]);
}

#[test]
fn group_sizes() {
    let sql = "SELECT town, sum(age) FROM (SELECT town, age FROM people UNION ALL SELECT 1000, score FROM cards) AS t \
               GROUP BY town ORDER BY 2, 1";
    let consent = Consent { leak: "group_sizes", columns: r#""people.town""#, to: ALL };
    let [first, second, other] = taken_only_by_consent(sql, consent, EVERYONE);
    assert_eq!(first.opened, second.opened);
    assert_eq!([ones(&first.opened), ones(&other.opened)], [7, 241]);
}

#[test]
fn join_matches_to_the_two_owners() {
    let consent = Consent { leak: "join_matches", columns: KEYS, to: r#""bank", "office""# };
    let [first, _, other] = taken_only_by_consent(JOIN, consent, "bank office");
    assert!(first.opened.is_empty() && first.sizes == other.sizes, "the parties can tell how many keys match");
}

#[test]
fn join_matches_with_the_size_to_all() {
    let consent = Consent { leak: "join_matches", columns: KEYS, to: ALL };
    let [first, _, other] = taken_only_by_consent(JOIN, consent, EVERYONE);
    assert!(first.opened.is_empty() && first.sizes != other.sizes);
}

#[test]
fn matches_repeat_on_both_sides_and_skip_nulls() {
    let sql = "SELECT count(*), sum(id), sum(score) FROM people JOIN cards ON nullif(town, 0) = holder / 100";
    let data: Data = |row| [Some(0), Some(row % 120), (row > 9).then_some(row * 50), Some(row)];
    let strict = run(sql, "", data);
    // Each town from 5 on has two people and two cards.
    assert_eq!(strict.rows[0][0], (115 * 4).into());
    for leak in ["join_matches", "values"] {
        let matched = run(sql, &relax(leak, r#""people.town", "cards.holder""#, ALL), data);
        assert_eq!((matched.revealed, &matched.rows), (vec![format!("{leak} to {EVERYONE}")], &strict.rows));
    }
}

#[test]
fn values_to_a_trusted_member() {
    let consent = Consent { leak: "values", columns: KEYS, to: r#""notary""# };
    let [first, _, other] = taken_only_by_consent(JOIN, consent, "notary");
    assert!(first.sizes == other.sizes, "traffic follows the keys");
    // The keys' high bits are all alike, so only a mask makes the planes differ from each other and from run to run.
    let mut planes = [first.opened, run(JOIN, &relax("values", KEYS, r#""notary""#), FIRST).opened].concat();
    let count = planes.len();
    planes.sort();
    planes.dedup();
    assert!(count > 64 && planes.len() == count);
}

#[test]
fn values_to_all() {
    let consent = Consent { leak: "values", columns: KEYS, to: ALL };
    taken_only_by_consent(JOIN, consent, EVERYONE);
}

#[test]
fn trust_is_intersected_over_the_columns_of_a_key() {
    let rules = relax("values", r#""people.id""#, r#""notary""#) + &relax("values", r#""cards.holder""#, r#""judge""#);
    assert_eq!(run(JOIN, &rules, FIRST).revealed, [""; 0]);
    let sql = "SELECT count(*), sum(age * score) FROM people JOIN cards ON id = holder + score";
    assert_eq!(run(sql, &relax("values", KEYS, r#""notary""#), FIRST).revealed, [""; 0]);
}

#[test]
fn every_protocol_takes_the_leaks() {
    let sql = format!("{LISTING}, age * score, id - age");
    let wanted = run(&sql, "", FIRST).rows;
    let consents = [("values", r#""notary""#), ("join_matches", ALL), ("join_size", ALL)];
    for protocol in ["rep4", "two", "dealer"].map(|name| Scheme::new(name, None).unwrap()) {
        for (leak, to) in consents {
            let run = run_under(protocol, &sql, &relax(leak, KEYS, to), FIRST);
            assert!(run.rows == wanted && run.revealed.concat().starts_with(leak), "{leak} under {protocol}");
        }
    }
}

/// Reconstructs the planes that an agent has shared, from the bytes that it sent each of the three parties.
fn reconstruct_planes(sent: &BTreeMap<usize, Vec<u8>>, rows: usize, planes: usize) -> Vec<Vec<u64>> {
    let scheme = Scheme::Rep3;
    let share_of = |mesh: orq_net::Mesh| {
        let input = SharedInput::from_bytes(scheme, mesh.me(), rows, Form::Planes(planes), sent[&mesh.me()].clone());
        let planes = Vec::from_iter((0..planes).map(|place| input.as_ref().unwrap().plane(place, 0..rows).unwrap()));
        let mut protocol = scheme.start(mesh.stream(orq_net::StreamId { job: 0, shard: 0, lane: 0 })).unwrap();
        protocol.result_share(&Vec::from_iter(&planes))
    };
    let meshes = orq_net::memory(3);
    let shares = std::thread::scope(|scope| {
        let threads = Vec::from_iter(meshes.iter().map(|mesh| scope.spawn(|| share_of(mesh.clone()))));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    scheme.reconstruct(&shares, &vec![rows; planes]).unwrap()
}

/// Runs a join whose keys the notary is trusted with, and returns each key's bits in the order that the notary sees.
fn keys_seen_by_notary() -> Vec<Vec<u64>> {
    let mut options = options(Scheme::Rep3);
    options.federated = true;
    options.network = "0ms,1Mbit".parse().unwrap();
    options.policy = Some(grant(r#""people.*", "cards.*""#) + &relax("values", KEYS, r#""notary""#));
    let mut engine = Engine::new(SCHEMA, options).unwrap();
    let people = Vec::from_iter((0..ROWS).map(|id| vec![id.into(), 1.into(), 1.into()]));
    let cards = Vec::from_iter((0..ROWS).map(|id| vec![(id / 2).into(), 2.into()]));
    engine.add_rows("people", "office", &people).unwrap();
    engine.add_rows("cards", "bank", &cards).unwrap();
    // The notary is the second agent by name, and its first message to each party is a share of its mask.
    let masks = Arc::new(Mutex::new(BTreeMap::new()));
    let tapped = masks.clone();
    let tap = move |sent: Tapped<'_>| {
        if (sent.from, sent.stream.shard, sent.stream.lane) == (3, 0, 3) {
            tapped.lock().unwrap().entry(sent.to).or_insert_with(|| sent.message.clone());
        }
    };
    engine.over(memory_with_tap(4, Arc::new(tap)));
    let masked = Arc::new(Mutex::new(None));
    let observed = masked.clone();
    let observer = move |reason, opened: &orq_mpc::Opened| {
        if reason == Reason::AllowedLeak {
            observed.lock().unwrap().get_or_insert_with(|| opened.planes.clone());
        }
    };
    engine.observe(0, Arc::new(observer));
    assert_eq!(engine.run(JOIN).unwrap()[0].rows, [[ROWS.into(), Value::from(2 * ROWS)]]);

    let mut planes = masked.lock().unwrap().take().unwrap();
    let rows = planes[0].0;
    let mask = reconstruct_planes(&masks.lock().unwrap(), rows, planes.len());
    for ((_, words), mask) in planes.iter_mut().zip(mask) {
        for (word, mask) in words.iter_mut().zip(mask) {
            *word ^= mask;
        }
    }
    let key = |row: usize| Vec::from_iter(planes.iter().map(|(_, words)| words[row / 64] >> (row % 64) & 1));
    Vec::from_iter((0..rows).map(key))
}

/// The order matters because a file may be sorted by a column that nobody was trusted with.
#[test]
fn a_trusted_member_sees_the_keys_in_a_fresh_order() {
    let mut first = keys_seen_by_notary();
    let mut second = keys_seen_by_notary();
    let in_same_place = first.iter().zip(&second).filter(|(a, b)| a == b).count();
    assert!(in_same_place * 10 < first.len(), "{in_same_place} of {} keys kept their places", first.len());
    first.sort();
    second.sort();
    assert!(first == second, "the test has not unmasked the keys");
}
