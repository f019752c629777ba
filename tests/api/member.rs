//! Members in programs of their own, here threads, over pipes.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::thread;

use orq_engine::ErrorKind::{Cancelled, Failed, Invalid, Refused};
use orq_engine::member::{Key, Link, Member, Roster};
use orq_engine::{Event, Function, Options, Result, Rows, Scheme, Session, SqlType};

use super::{SCHEMA, fails, rows, tables};
use crate::support::options;

const JOIN: &str = "SELECT name, total FROM people JOIN totals ON id = person ORDER BY id";
const JOINED: &str = "Ann,14.75 O'Neil,NULL NULL,23.00";

/// Members `m0`, `m1`, ...: the parties, the dealer, and two guests.
struct Group {
    scheme: Scheme,
    keys: Vec<Key>,
    /// All that has crossed any link.
    wire: Arc<Mutex<Vec<u8>>>,
}

struct Tapped(io::PipeWriter, Arc<Mutex<Vec<u8>>>);

impl Write for Tapped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&written| self.1.lock().unwrap().extend(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Group {
    fn new(protocol: &str) -> Group {
        let scheme: Scheme = protocol.parse().unwrap();
        Group {
            scheme,
            keys: (0..scheme.members() + 2).map(|_| Key::generate(1).unwrap()).collect(),
            wire: Arc::default(),
        }
    }

    fn roster(&self, analyst: usize) -> Roster {
        self.keys.iter().enumerate().fold(Roster::new(&format!("m{analyst}")), |roster, (me, key)| match me {
            _ if me < self.scheme.parties() => roster.party(&format!("m{me}"), key.certificate()),
            _ if me < self.scheme.members() => roster.dealer(&format!("m{me}"), key.certificate()),
            _ => roster.guest(&format!("m{me}"), key.certificate()),
        })
    }

    /// Runs `program` for each member, with its links.
    fn each<T: Send>(&self, program: impl Fn(usize, Vec<Link>) -> T + Sync) -> Vec<T> {
        let mut links = Vec::from_iter(self.keys.iter().map(|_| Vec::new()));
        for (a, b) in (0..self.scheme.parties()).flat_map(|a| (a + 1..self.keys.len()).map(move |b| (a, b))) {
            let ((from_b, to_a), (from_a, to_b)) = (io::pipe().unwrap(), io::pipe().unwrap());
            links[a].push(Link::new(&format!("m{b}"), from_b, Tapped(to_b, self.wire.clone())));
            links[b].push(Link::new(&format!("m{a}"), from_a, Tapped(to_a, self.wire.clone())));
        }
        thread::scope(|scope| {
            let program = &program;
            let threads = Vec::from_iter(
                links.into_iter().enumerate().map(|(me, links)| scope.spawn(move || program(me, links))),
            );
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    /// Party 0 and the first guest have half of each table.
    fn join(&self, me: usize, analyst: usize, options: Options, links: Vec<Link>) -> Result<Member> {
        let mut member = Member::join(SCHEMA, options, &self.roster(analyst), &self.keys[me], links)?;
        for (table, rows) in tables().iter().filter(|_| me == 0 || me == self.scheme.members()) {
            member.add(table, Rows::Values(rows.chunks(rows.len() / 2).nth(usize::from(me > 0)).unwrap()))?;
        }
        Ok(member)
    }
}

#[test]
fn the_analyst_alone_gets_the_answer_under_each_protocol() {
    for (protocol, analyst) in [("rep3", 1), ("rep4", 5), ("two", 0), ("dealer:3", 4)] {
        let group = Group::new(protocol);
        group.each(|me, links| {
            let mut member = group.join(me, analyst, options(group.scheme), links).unwrap();
            let cold = member.explain(JOIN).unwrap()[0].bytes();
            let answers = member.run(&format!("{JOIN}; EXPLAIN ANALYZE {JOIN}")).unwrap();
            assert!(member.explain(JOIN).unwrap()[0].bytes() <= cold);
            if me != analyst {
                return assert!(answers.is_empty());
            }
            let stats =
                Vec::from_iter(answers.iter().map(|it| (it.stats.sharing_bytes > 0, it.stats.bytes_sent.len())));
            assert_eq!(stats, [(true, group.scheme.members()), (false, group.scheme.members())]);
            assert!(answers[1].explanation.as_ref().unwrap().text().contains("Measured"));
            assert_eq!(rows(Ok(answers[..1].to_vec())), JOINED);
        });
    }
}

#[test]
fn sorts_are_kept_until_an_owner_changes_its_rows() {
    let (group, sql) = (Group::new("rep3"), "SELECT count(*) FROM totals");
    group.each(|me, links| {
        let mut member = group.join(me, 4, Options::default(), links).unwrap();
        let (cold, warm) = (member.run(sql).unwrap(), member.run(sql).unwrap());
        (me == 3).then(|| member.add("claims", Rows::Values(&[])).unwrap());
        let changed = member.run(sql);
        if me == 4 {
            assert!(warm[0].stats.and_gates < cold[0].stats.and_gates);
            assert_eq!([rows(Ok(cold)), rows(Ok(warm)), rows(changed)], ["4", "4", "2"]);
        }
    });
}

#[test]
fn a_failed_call_fails_at_all_and_they_go_on() {
    let group = Group::new("rep3");
    let policy = "# a telling remark\n[[grant]]\ncolumns = ['people.*', 'claims.*']\nto = ['m4']\n\
                  uses = ['select', 'join', 'group', 'order', 'sum', 'count']";
    group.each(|me, links| {
        let (mut options, step) = (Options::default(), if me == 2 { 2 } else { 1 });
        options.functions = vec![Function::scalar("f", [SqlType::BigInt], SqlType::Boolean, move |_, [a]| a >> step)];
        options.policy = (me == 3).then(|| policy.to_owned());
        let mut member = group.join(me, 4, options, links).unwrap();
        fails(member.run(if me == 4 { "SELECT name FROM people" } else { JOIN }), Invalid, "differ on the SQL");
        fails(member.run_with("SELECT $1", &vec![1.into(); if me == 3 { 2 } else { 1 }]), Invalid, "takes 1 parameter");
        fails(member.run("SELECT f(sum(person)) FROM claims"), Invalid, "differ on the plan");
        fails(member.run("SELECT max(cost) FROM claims"), Refused, "m3");

        let canceller = member.canceller();
        member.on_event(move |event| {
            _ = (me == 1 && matches!(event, Event::Progress { .. })).then(|| canceller.cancel())
        });
        fails(member.run(JOIN), Cancelled, if me == 1 { "cancelled" } else { "m1: cancelled" });
        member.on_event(drop);

        let answers = member.run(JOIN).unwrap();
        (me == 4).then(|| assert_eq!(rows(Ok(answers)), JOINED));
        match member.run("SELECT (SELECT person FROM claims); SELECT 1") {
            outcome if me == 4 => fails(outcome, Invalid, "more than one row"),
            outcome => assert!(outcome.unwrap().is_empty()),
        }

        (me == 1).then(|| member.add("people", Rows::Values(&tables()[0].1[..1])).unwrap());
        fails(member.run(JOIN), Invalid, "must be unique");
        // All know of that failure before one leaves.
        member.run("SELECT 1").unwrap();
        (me != 3).then(|| fails(member.run(JOIN), Failed, "lost the link to m3"));
    });
    assert!(!group.wire.lock().unwrap().windows(14).any(|bytes| bytes == b"telling remark"));
}

#[test]
fn members_who_do_not_fit_together_do_not_join() {
    let (group, mut other) = (Group::new("two"), Group::new("two"));
    let two = || options(Scheme::Two);
    fails(Member::join(SCHEMA, two(), &group.roster(0), &group.keys[2], Vec::new()), Invalid, "link to each of m0, m1");
    fails(Member::join(SCHEMA, two(), &group.roster(0), &other.keys[2], Vec::new()), Invalid, "this key's certificate");
    fails(Member::join(SCHEMA, two(), &group.roster(9), &group.keys[2], Vec::new()), Invalid, "analyst m9");
    fails(Member::join(SCHEMA, Options::default(), &group.roster(0), &group.keys[0], Vec::new()), Invalid, "3 parties");

    let outcomes = group.each(|me, links| group.join(me, usize::from(me == 1), two(), links).map(drop));
    assert!(outcomes.iter().all(Result::is_err));
    assert!(outcomes.iter().any(|it| it.as_ref().is_err_and(|error| error.to_string().contains("protocol or roster"))));

    // Party 1 has another key than the others know it by.
    other.keys = [&group.keys[..1], &other.keys[1..2], &group.keys[2..]].concat();
    let outcomes = group.each(|me, links| if me == 1 { &other } else { &group }.join(me, 0, two(), links).map(drop));
    assert!(outcomes.iter().all(|it| it.as_ref().is_err_and(|error| error.kind() == Failed)));
    assert!(outcomes.iter().any(|it| it.as_ref().is_err_and(|error| error.to_string().contains("not a pinned one"))));
}
