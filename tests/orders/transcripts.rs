//! What a party sees of a query along owners' orders, also when an owner lies.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use orq_engine::{Engine, Rule, Scheme, SortChoice, Value};
use orq_mpc::Reason;

use super::{Parts, RANGE, engine, person, visit};
use crate::support::options;
use crate::transcript::{ANALYST, Transcript, assert_fresh_and_uniform, assert_only_fresh_orders, watch};

const JOIN: &str = "SELECT sum(fee * age) FROM visits JOIN people ON person = id";
const GROUPING: &str = "SELECT sum(total * total) FROM (SELECT sum(fee) AS total FROM visits GROUP BY person) t";
const VISITS: i64 = 1024;
const SEEDS_BYTES: usize = 32;

/// Maps a visit's number to its person.
type Data = fn(i64) -> Option<i64>;

const EQUAL: Data = |_| Some(5);
const NULLS: Data = |_| None;
const MIXED: Data = |row| Some(row * row % RANGE);

struct Way {
    is_dense: bool,
    sql: &'static str,
    rule: Rule,
}

/// These join through a range, join by a merge, and group by a merge of two owners' orders.
const WAYS: [Way; 3] = [
    Way { is_dense: true, sql: JOIN, rule: Rule::RangeJoin },
    Way { is_dense: false, sql: JOIN, rule: Rule::OwnerOrders },
    Way { is_dense: false, sql: GROUPING, rule: Rule::OwnerOrders },
];

impl Way {
    /// The first owner has the same visits whatever the `data`, which gives those of the second.
    fn engine(&self, scheme: Scheme, data: Data) -> Engine {
        let visits = |data: Data| ("visits", (0..VISITS).map(|row| visit(data(row), 1, 1.into())).collect());
        let people = ("people", (0..256).map(|id| person(id, Value::from(3))).collect());
        let parts: Parts = vec![visits(MIXED), visits(data), people];
        let mut options = options(scheme);
        options.sort = SortChoice::Radix;
        let mut engine = engine(self.is_dense, &parts, options);
        assert!(engine.explain(self.sql).unwrap()[0].rules().contains(&self.rule), "{}", self.sql);
        engine
    }

    fn record(&self, scheme: Scheme, data: Data) -> Transcript {
        watch(self.engine(scheme, data), scheme, self.sql, |_| {})
    }

    /// The owners flip one bit of the piece that they share in this place, in what they send to these parties.
    fn record_lie(&self, data: Data, place: usize, parties: Range<usize>) -> Transcript {
        let pieces_sent = Arc::new(Mutex::new([0; ANALYST]));
        watch(self.engine(Scheme::Rep3, data), Scheme::Rep3, self.sql, move |sent| {
            if sent.from == ANALYST && (sent.stream.shard, sent.stream.lane) == (0, 1) {
                let count = &mut pieces_sent.lock().unwrap()[sent.to];
                // A party that is sent seeds alone has no part in the value.
                if *count == place && sent.message.len() > SEEDS_BYTES && parties.contains(&sent.to) {
                    *sent.message.last_mut().unwrap() ^= 1;
                }
                *count += 1;
            }
        })
    }
}

#[test]
fn sizes_do_not_depend_on_the_keys() {
    for way in WAYS {
        for scheme in ["rep3", "rep4", "two", "dealer:3"].map(|name| name.parse::<Scheme>().unwrap()) {
            let [equal, nulls, mixed] = [EQUAL, NULLS, MIXED].map(|data| way.record(scheme, data));
            let sizes = equal.unordered_sizes(scheme);
            assert_eq!(equal.error, None);
            assert!(sizes == nulls.unordered_sizes(scheme) && sizes == mixed.unordered_sizes(scheme), "{scheme}");
        }
    }
}

#[test]
fn all_that_is_sent_or_opened_is_fresh() {
    for way in WAYS {
        let runs = [(); 2].map(|_| way.record(Scheme::Rep3, EQUAL));
        assert_fresh_and_uniform(&runs, way.sql);
        assert_only_fresh_orders(&runs, way.sql);
    }
}

/// The liar's rows no longer match its order, or its order is no permutation. Either way the query does not begin.
#[test]
fn an_owner_that_lies_is_stopped_before_anything_of_another_is_opened() {
    for way in WAYS {
        let mut false_orders = 0;
        let honest = way.record(Scheme::Rep3, MIXED);
        for place in 0..honest.pieces_shared() {
            let [equal, mixed] = [EQUAL, MIXED].map(|data| way.record_lie(data, place, 0..ANALYST));
            let Some(error) = &mixed.error else { continue };
            assert!(error.contains("is false"), "{error}");
            false_orders += 1;
            // Each check opens one shuffled order and one bit, and reads one owner's part.
            let reasons = Vec::from_iter(mixed.openings.iter().map(|(reason, _)| *reason));
            assert!(reasons.chunks(2).all(|check| [Reason::ShuffledPermutation, Reason::Verdict].starts_with(check)));
            assert!(mixed.protocols_started() < honest.protocols_started(), "the query began after: {error}");
            if error.contains("owner0") {
                assert_eq!((&equal.error, equal.checks_passed()), (&mixed.error, mixed.checks_passed()));
            }
        }
        assert!(false_orders >= 4, "{}: {false_orders}", way.sql);
    }
}

/// The check of an order could read one copy, and a merge the other.
#[test]
fn unequal_copies_are_refused_before_they_are_used() {
    let way = &WAYS[1];
    for place in 0..way.record(Scheme::Rep3, MIXED).pieces_shared() {
        let errors = Vec::from_iter((0..ANALYST).filter_map(|to| way.record_lie(MIXED, place, to..to + 1).error));
        assert!(errors.len() == 2 && errors.iter().all(|error| error.contains("different copies")), "{errors:?}");
    }
}
