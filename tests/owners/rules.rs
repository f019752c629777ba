//! Tests of the rules for online owners: where each fires, what it buys, and that no secret shapes what it shows.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use orq_engine::{Engine, ErrorKind, Rule, Scheme, SortChoice, Value};
use orq_net::{Tapped, memory_with_tap};

use super::{StreamSizes, grant, relax};
use crate::support::options;

const SCHEMA: &str = "
    CREATE TABLE towns (id BIGINT PRIMARY KEY, region INTEGER NOT NULL, tax INTEGER NOT NULL, name VARCHAR(60), mayor VARCHAR(60));
    CREATE TABLE people (id BIGINT PRIMARY KEY, town BIGINT, age INTEGER NOT NULL);
    CREATE TABLE cards (holder BIGINT, place BIGINT, day INTEGER NOT NULL, score INTEGER NOT NULL);";
const PUBLIC: &str =
    r#""towns.id", "towns.region", "people.id", "people.town", "cards.holder", "cards.place", "cards.day""#;
const EVERYONE: &str = "values to analyst east office party0 party1 party2 state west";

#[derive(Clone, Copy)]
struct Setting<'a> {
    public: &'a str,
    disabled: &'a [Rule],
    /// This number changes every column that [`PUBLIC`] does not name.
    secret: i64,
    is_reversed: bool,
    protocol: Scheme,
}

const USUAL: Setting<'_> =
    Setting { public: PUBLIC, disabled: &[], secret: 0, is_reversed: false, protocol: Scheme::Rep3 };

struct Run {
    rows: Vec<Vec<Value>>,
    rules: Vec<Rule>,
    text: String,
    revealed: Vec<String>,
    bytes: u64,
    sizes: Vec<StreamSizes>,
    /// These are the messages that the first party has sent the agents.
    told: Vec<Vec<u8>>,
}

fn engine(setting: Setting<'_>) -> Engine {
    let Setting { public, disabled, secret, is_reversed, protocol } = setting;
    let mut options = options(protocol);
    options.federated = true;
    options.sort = SortChoice::Radix;
    options.network = "0ms,1Mbit".parse().unwrap();
    let consent = if public.is_empty() { String::new() } else { relax("values", public, r#""*""#) };
    options.policy = Some(grant(r#""towns.*", "people.*", "cards.*""#) + &consent);
    options.disabled = disabled.into();
    let mut engine = Engine::new(SCHEMA, options).unwrap();
    engine.over(orq_net::memory(protocol.members() + 1));
    let mut add = |table, owner, rows: std::ops::Range<i64>, row: &dyn Fn(i64) -> Vec<Value>| {
        let rows = if is_reversed { Vec::from_iter(rows.rev().map(row)) } else { rows.map(row).collect() };
        engine.add_rows(table, owner, &rows).unwrap();
    };
    let text = |id: i64, kinds: i64| Value::from((id % 7 > 0).then(|| format!("n{}", id % kinds)));
    add("towns", "state", 0..300, &|id| {
        vec![id.into(), (id % 4).into(), (id % 5 + secret).into(), text(id, 3 + 90 * secret), text(id, 2)]
    });
    add("people", "office", 0..400, &|id| {
        vec![id.into(), (id % 9 > 0).then_some(id * 7 % 330).into(), (id % 50 + 40 * secret).into()]
    });
    for (owner, rows) in [("east", 0..500), ("west", 500..800)] {
        add("cards", owner, rows, &|at| {
            let holder = (at % 11 > 0).then_some(at * at % 450);
            vec![holder.into(), (at % 310).into(), (at % 30).into(), (at % 100 + 70 * secret).into()]
        });
    }
    engine
}

fn run(sql: &str, setting: Setting<'_>) -> Run {
    let mut engine = engine(setting);
    let members = setting.protocol.members();
    let messages = Arc::new(Mutex::new(BTreeMap::<_, Vec<Vec<u8>>>::new()));
    let tapped = messages.clone();
    let tap = move |sent: Tapped<'_>| {
        tapped.lock().unwrap().entry((sent.from, sent.to, sent.stream)).or_default().push(sent.message.clone());
    };
    engine.over(memory_with_tap(members + 1, Arc::new(tap)));
    let plan = engine.explain(sql).unwrap().remove(0);
    let answer = engine.run(sql).unwrap().remove(0);
    let json = |text: String| serde_json::from_str::<serde_json::Value>(&text).unwrap()["revealed"].clone();
    assert_eq!(json(plan.json()), json(answer.stats.to_json()), "{sql}");
    let mut sizes = Vec::new();
    let mut told = Vec::new();
    for (&(from, to, stream), sent) in messages.lock().unwrap().iter() {
        sizes.push(StreamSizes { from, to, messages: sent.iter().map(Vec::len).collect() });
        if from == 0 && to == members && stream.shard == 0 && stream.lane > 1 {
            told.extend_from_slice(sent);
        }
    }
    sizes.sort();
    Run {
        rows: answer.rows,
        rules: plan.rules().to_vec(),
        text: plan.text(),
        revealed: answer.stats.revealed.iter().map(|leak| format!("{} to {}", leak.what, leak.to.join(" "))).collect(),
        bytes: answer.stats.sharing_bytes + answer.stats.bytes_sent.iter().sum::<u64>(),
        sizes,
        told,
    }
}

/// Checks that the rule fires, saves bytes and keeps the answer, and that secret values change no message's size.
fn pays(rule: Rule, sql: &str, setting: Setting<'_>) -> Run {
    let disabled = [setting.disabled, &[rule]].concat();
    let with = run(sql, setting);
    let without = run(sql, Setting { disabled: &disabled, ..setting });
    assert!(with.rules.contains(&rule) && !without.rules.contains(&rule), "{sql}\n{}", with.text);
    assert!(with.bytes < without.bytes, "{} bytes for {} in {sql}\n{}", with.bytes, without.bytes, with.text);
    assert!(with.rows == without.rows && !with.rows.is_empty(), "{sql}: {:?} {:?}", with.rows, without.rows);
    let other = run(sql, Setting { secret: 1, ..setting });
    assert!(other.rows != with.rows && other.sizes == with.sizes, "secrets shape the traffic of {sql}");
    with
}

fn fires(rule: Rule, sql: &str, setting: Setting<'_>) -> bool {
    engine(setting).explain(sql).unwrap()[0].rules().contains(&rule)
}

const CHAIN: &str = "SELECT count(*), sum(tax * score), max(age + score) FROM towns JOIN people ON town = towns.id \
                     JOIN cards ON holder = people.id WHERE region = 1 AND day < 20 AND tax < 4 AND age < 45 AND score < 90";

#[test]
fn owners_align_a_chain_of_public_keys_with_no_sort() {
    let aligned = pays(Rule::AlignPublicKeys, CHAIN, USUAL);
    assert_eq!(aligned.revealed, [EVERYONE]);
    assert!(aligned.text.contains("aligned on public keys") && !aligned.text.contains("sort"), "{}", aligned.text);
    let sources = "from towns.id, towns.region, people.id, people.town, cards.holder, cards.day\n";
    assert!(aligned.text.contains(sources), "{}", aligned.text);
    let other = run(CHAIN, Setting { secret: 1, is_reversed: true, ..USUAL });
    assert!(aligned.told.concat().len() > 1000 && aligned.told == other.told, "more than the keys is published");

    let strict = run(CHAIN, Setting { public: "", ..USUAL });
    assert!(strict.revealed.is_empty() && strict.rows == aligned.rows);
    for protocol in ["rep4", "two", "dealer"].map(|name| Scheme::new(name, None).unwrap()) {
        let run = run(CHAIN, Setting { protocol, ..USUAL });
        assert!(run.rules.contains(&Rule::AlignPublicKeys) && run.rows == aligned.rows, "{protocol}");
    }
}

#[test]
fn public_keys_may_repeat_on_both_sides_or_form_a_cycle() {
    let repeats = "SELECT age, score FROM people JOIN cards ON town = holder WHERE age < score ORDER BY 1, 2";
    pays(Rule::AlignPublicKeys, repeats, USUAL);
    let error = engine(USUAL).run(&format!("SET max_join_rows = 300; {repeats}")).unwrap_err();
    assert!(error.kind() == ErrorKind::Refused && error.to_string().contains("more than 300 rows"), "{error}");
    let cycle = "SELECT count(*), sum(tax * age * score) FROM towns, people, cards \
                 WHERE town = towns.id AND holder = people.id AND place % 4 = region AND day % 2 = town % 2";
    pays(Rule::AlignPublicKeys, cycle, USUAL);
}

#[test]
fn a_secret_key_that_is_unique_follows_a_public_one() {
    let sql = "SELECT count(*), sum(age * score) FROM people JOIN cards ON holder = id WHERE age < 45";
    let setting = Setting { public: r#""cards.holder""#, ..USUAL };
    let aligned = pays(Rule::AlignPublicKeys, sql, setting);
    assert!(aligned.text.contains("public filters, from cards.holder\n"), "{}", aligned.text);
    assert_eq!(aligned.told, run(sql, Setting { secret: 1, ..setting }).told);
    // Here the secret key repeats, so its owners' rows have no public places.
    assert!(!fires(Rule::AlignPublicKeys, sql, Setting { public: r#""people.id""#, ..USUAL }));
}

#[test]
fn a_key_made_with_a_secret_is_not_public() {
    for sql in [
        "SELECT sum(age * score) FROM people JOIN cards ON holder + score = id + age",
        "SELECT sum(age * score) FROM people JOIN cards ON CASE WHEN score > 9 THEN holder END = town",
        "SELECT sum(n * age) FROM people JOIN (SELECT id + tax AS k, count(*) AS n FROM towns GROUP BY 1) t ON k = id + age",
        "SELECT count(*) FROM cards JOIN (SELECT town FROM people ORDER BY age, id LIMIT 300) t ON town = holder",
    ] {
        assert!(![Rule::AlignPublicKeys, Rule::PredicateTransfer].iter().any(|&rule| fires(rule, sql, USUAL)), "{sql}");
    }
}

#[test]
fn predicates_travel_along_a_chain() {
    let setting = Setting { disabled: &[Rule::AlignPublicKeys], ..USUAL };
    let run = pays(Rule::PredicateTransfer, CHAIN, setting);
    assert!(run.revealed.contains(&EVERYONE.to_owned()) && run.text.contains("predicate transfer"), "{}", run.text);
    // The filter on towns decides how many cards are kept, two joins away.
    let kept = |region: i64, owner: std::ops::Range<i64>| {
        let is_there = |id: i64| id < 400 && id % 9 > 0 && id * 7 % 330 < 300 && id * 7 % 330 % 4 == region;
        owner.filter(|at| at % 11 > 0 && at % 30 < 20 && is_there(at * at % 450)).count() as u64
    };
    let sizes = [kept(1, 0..500), kept(1, 500..800)].map(u64::to_le_bytes).concat();
    assert!(run.told.iter().any(|message| message.len() == 32 && message.windows(16).any(|bytes| bytes == sizes)));
}

#[test]
fn predicates_travel_into_subqueries_and_outer_joins() {
    for sql in [
        "SELECT sum(age) FROM people WHERE town < 40 AND age < 45 \
         AND NOT EXISTS (SELECT 1 FROM cards WHERE holder = id AND score > 80)",
        "SELECT id, age, score FROM people LEFT JOIN cards ON holder = id AND score > 50 WHERE id < 99 ORDER BY 1, 3",
    ] {
        pays(Rule::PredicateTransfer, sql, USUAL);
        assert!(!fires(Rule::PredicateTransfer, sql, Setting { public: r#""people.id", "people.town""#, ..USUAL }));
    }
}

#[test]
fn public_filters_drop_rows_and_secret_ones_do_not() {
    let sql = "SELECT score FROM cards WHERE day < 3 AND score < 90 AND (day = 1 OR score > 5) ORDER BY 1";
    let run = pays(Rule::PublicFilters, sql, USUAL);
    assert_eq!(run.revealed, ["values to analyst east party0 party1 party2 west"]);
    let counts = [0..500, 500..800].map(|rows| (rows.filter(|at| at % 30 < 3).count() as u64).to_le_bytes()).concat();
    assert!(
        run.told.iter().all(|message| *message == counts) && run.text.contains("leaves, from cards.day\n"),
        "{}",
        run.text
    );
    assert!(!fires(Rule::PublicFilters, sql, Setting { public: r#""cards.holder""#, ..USUAL }));
    assert!(!fires(Rule::PublicFilters, "SELECT score FROM cards WHERE day < score", USUAL));
}

/// The other secret has 80 names in the place of 3.
#[test]
fn wide_group_keys_travel_as_a_rank() {
    let setting = Setting { public: "", ..USUAL };
    let sql = |keys: &str| {
        format!(
            "SELECT {keys}, day, sum(score) FROM towns JOIN cards ON place = id GROUP BY {keys}, day ORDER BY 1, 2, 3, 4"
        )
    };
    let run = pays(Rule::RankKeys, &sql("name, mayor"), setting);
    assert!(run.revealed.is_empty() && run.text.contains("rank(name, mayor)"), "{}", run.text);
    assert!(!fires(Rule::RankKeys, &sql("region % 2, region % 3"), setting));
    // Several owners cannot agree on a rank alone.
    let sql = "SELECT holder, score, sum(age) FROM people JOIN cards ON place = id GROUP BY holder, score";
    assert!(!fires(Rule::RankKeys, sql, setting));
}
