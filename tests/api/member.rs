//! The `Member` API. Each member would be a program of its own; here it is a thread, linked to the others by pipes.

use std::io::{self, Write};
use std::sync::{Arc, Barrier, Condvar, Mutex, OnceLock};
use std::thread;

use orq_engine::ErrorKind::{Cancelled, Failed, Invalid, Refused};
use orq_engine::member::{Key, Link, Member, Roster};
use orq_engine::{Event, Function, Options, Result, Rows, Scheme, Session, SqlType};

use super::{SCHEMA, fails, in_a_task, rows, tables};
use crate::support::options;

const JOIN: &str = "SELECT name, total FROM people JOIN totals ON id = person ORDER BY id";
const JOINED: &str = "Ann,14.75 O'Neil,NULL NULL,23.00";

/// The members `m0`, `m1`, ... of one test: first the parties, then the dealer if there is one, then two guests.
pub struct Group {
    scheme: Scheme,
    keys: Vec<Key>,
    /// Every byte that crosses a link is recorded here.
    wire: Arc<Mutex<Vec<u8>>>,
    /// This can hold up the traffic from `m0` to `m3`.
    valve: Arc<Valve>,
}

/// A switch that blocks writers for as long as it is shut.
#[derive(Default)]
struct Valve {
    is_shut: Mutex<bool>,
    changed: Condvar,
}

impl Valve {
    fn set_shut(&self, is_shut: bool) {
        *self.is_shut.lock().unwrap() = is_shut;
        self.changed.notify_all();
    }

    fn wait_until_open(&self) {
        let is_shut = self.is_shut.lock().unwrap();
        drop(self.changed.wait_while(is_shut, |is_shut| *is_shut));
    }
}

/// The writing end of a pipe, which copies all that it sends to `wire`.
struct TappedPipe {
    pipe: io::PipeWriter,
    wire: Arc<Mutex<Vec<u8>>>,
    valve: Option<Arc<Valve>>,
}

impl Write for TappedPipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(valve) = &self.valve {
            valve.wait_until_open();
        }
        let written = self.pipe.write(bytes)?;
        self.wire.lock().unwrap().extend(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Group {
    pub fn new(protocol: &str) -> Group {
        let scheme: Scheme = protocol.parse().unwrap();
        Group {
            scheme,
            keys: (0..scheme.members() + 2).map(|_| Key::generate(1).unwrap()).collect(),
            wire: Arc::default(),
            valve: Arc::default(),
        }
    }

    /// The owners are the first two parties and the first guest.
    fn roster(&self, analyst: usize) -> Roster {
        let first_guest = self.scheme.members();
        let mut roster = Roster::new(&format!("m{analyst}")).owner("m0").owner("m1").owner(&format!("m{first_guest}"));
        for (member, key) in self.keys.iter().enumerate() {
            let name = format!("m{member}");
            roster = if member < self.scheme.parties() {
                roster.party(&name, key.certificate())
            } else if member < first_guest {
                roster.dealer(&name, key.certificate())
            } else {
                roster.guest(&name, key.certificate())
            };
        }
        roster
    }

    /// Runs `program` on a thread for each member, and passes it the member's number and links.
    pub fn each<T: Send>(&self, program: impl Fn(usize, Vec<Link>) -> T + Sync) -> Vec<T> {
        let mut links = Vec::from_iter(self.keys.iter().map(|_| Vec::new()));
        for a in 0..self.scheme.parties() {
            for b in a + 1..self.keys.len() {
                let (from_b, to_a) = io::pipe().unwrap();
                let (from_a, to_b) = io::pipe().unwrap();
                let valve = if a == 0 && b == 3 { Some(self.valve.clone()) } else { None };
                let to_b = TappedPipe { pipe: to_b, wire: self.wire.clone(), valve };
                let to_a = TappedPipe { pipe: to_a, wire: self.wire.clone(), valve: None };
                links[a].push(Link::new(&format!("m{b}"), from_b, to_b));
                links[b].push(Link::new(&format!("m{a}"), from_a, to_a));
            }
        }
        thread::scope(|scope| {
            let program = &program;
            let mut threads = Vec::new();
            for (me, links) in links.into_iter().enumerate() {
                threads.push(scope.spawn(move || program(me, links)));
            }
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    /// Joins the group as member `me`. Party 0 and the first guest each add half of every table.
    pub fn join(&self, me: usize, analyst: usize, options: Options, links: Vec<Link>) -> Result<Member> {
        let mut member = Member::join(SCHEMA, options, &self.roster(analyst), &self.keys[me], links)?;
        if me == 0 || me == self.scheme.members() {
            for (table, rows) in tables() {
                let (first_half, second_half) = rows.split_at(rows.len() / 2);
                member.add(table, Rows::Values(if me == 0 { first_half } else { second_half }))?;
            }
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
                assert!(answers.is_empty());
                return;
            }
            let stats = Vec::from_iter(
                answers.iter().map(|answer| (answer.stats.sharing_bytes > 0, answer.stats.bytes_sent.len())),
            );
            assert_eq!(stats, [(true, group.scheme.members()), (false, group.scheme.members())]);
            assert!(answers[1].explanation.as_ref().unwrap().text().contains("Measured"));
            assert_eq!(rows(Ok(answers[..1].to_vec())), JOINED);
        });
    }
}

#[test]
fn sorts_are_kept_until_an_owner_changes_its_rows() {
    let group = Group::new("rep3");
    let sql = "SELECT count(*) FROM totals";
    group.each(|me, links| {
        let mut member = group.join(me, 4, Options::default(), links).unwrap();
        let cold = member.run(sql).unwrap();
        let warm = member.run(sql).unwrap();
        if me == 3 {
            member.add("claims", Rows::Values(&[])).unwrap();
        }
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
                  uses = ['select']\n[[block]]\ncolumns = ['claims.cost']\noperations = ['max']";
    group.each(|me, links| {
        let mut options = Options::default();
        let step = if me == 2 { 2 } else { 1 };
        options.functions = vec![Function::scalar("f", [SqlType::BigInt], SqlType::Boolean, move |_, [a]| a >> step)];
        options.policy = (me == 3).then(|| policy.to_owned());
        let mut member = group.join(me, 4, options, links).unwrap();
        fails(member.run(if me == 4 { "SELECT name FROM people" } else { JOIN }), Invalid, "differ on the SQL");
        fails(member.run_with("SELECT $1", &vec![1.into(); if me == 3 { 2 } else { 1 }]), Invalid, "takes 1 parameter");
        fails(member.run("SELECT f(sum(person)) FROM claims"), Invalid, "differ on the query or its plan");
        fails(member.run("SELECT max(cost) FROM claims"), Refused, "m3");

        let canceller = member.canceller();
        member.on_event(move |event| {
            if me == 1 && matches!(event, Event::Progress { .. }) {
                canceller.cancel();
            }
        });
        fails(member.run(JOIN), Cancelled, if me == 1 { "cancelled" } else { "m1: cancelled" });
        member.on_event(drop);

        let answers = member.run(JOIN).unwrap();
        if me == 4 {
            assert_eq!(rows(Ok(answers)), JOINED);
        }
        let outcome = member.run("SELECT (SELECT person FROM claims); SELECT 1");
        if me == 4 {
            fails(outcome, Invalid, "more than one row");
        } else {
            assert!(outcome.unwrap().is_empty());
        }

        if me == 1 {
            member.add("people", Rows::Values(&tables()[0].1[..1])).unwrap();
        }
        let outcome = member.run(JOIN);
        if me == 4 {
            fails(outcome, Invalid, "must be unique");
        } else {
            assert!(outcome.unwrap().is_empty());
        }
        member.run("SELECT 1").unwrap();
        if me != 3 {
            fails(member.run(JOIN), Failed, "lost the link to m3");
        }
    });
    assert!(!group.wire.lock().unwrap().windows(14).any(|bytes| bytes == b"telling remark"));
}

#[test]
fn a_limit_on_a_stranger_is_refused() {
    let group = Group::new("two");
    let rules = [
        "[[threshold]]\ntable = 'people'\ndistinct = 'id'\nat_least = 3",
        "[[block]]\ncolumns = ['claims.cost']\noperations = ['max']",
        "[[require]]\ncolumns = ['claims.cost']\nsteps = ['sum']",
    ];
    for rule in rules {
        // A policy that passes gets as far as the missing links.
        for (to, words) in [("'m3', 'analyst'", "no member analyst"), ("'m3'", "one link"), ("'*'", "one link")] {
            let mut options = options(Scheme::Two);
            options.policy = Some(format!("{rule}\nto = [{to}]"));
            fails(group.join(0, 3, options, Vec::new()), Invalid, words);
        }
    }
}

#[test]
fn nobody_waits_while_the_analyst_reads() {
    let group = Group::new("rep3");
    let all = Barrier::new(5);
    group.each(|me, links| {
        let mut member = group.join(me, 1, Options::default(), links).unwrap();
        let mut got = Vec::new();
        let outcome =
            member.stream("SELECT sum(person) FROM claims; SELECT count(*) FROM claims", &[], &mut |answer| {
                if got.is_empty() {
                    all.wait();
                }
                got.push(rows(Ok(vec![answer])));
                Ok(())
            });
        if me != 1 {
            all.wait();
        }
        assert_eq!((outcome, got.join(" ").as_str()), (Ok(()), if me == 1 { "19 6" } else { "" }));
    });
}

#[test]
fn only_owners_add_rows_and_nobody_learns_how_many() {
    let group = Group::new("rep3");
    group.each(|me, links| {
        let mut member = group.join(me, 4, Options::default(), links).unwrap();
        if me == 2 || me == 4 {
            fails(member.add("people", Rows::Values(&[])), Refused, "is no owner");
        }
        let answers = member.run("SELECT count(*) FROM people").unwrap();
        if me == 4 {
            assert_eq!((answers[0].stats.input_rows, rows(Ok(answers))), (512, "4".into()));
        }
    });
}

#[test]
fn a_member_refuses_what_it_has_no_room_for() {
    let group = Group::new("rep3");
    let claims = Vec::from_iter((0..2000).map(|row| vec![row.into(), row.into(), 0.into()]));
    // The limit is tight first at a party, and then at an analyst who computes nothing.
    for (tight, sql) in
        [(2, "SELECT count(*) FROM claims a, claims b WHERE a.cost < b.person"), (4, "SELECT 1 FROM claims")]
    {
        group.each(|me, links| {
            let mut options = Options::default();
            options.memory_limit = (me == tight).then_some(if tight == 2 { 1_000_000 } else { 100_000 });
            let mut member = group.join(me, 4, options, links).unwrap();
            if me == 3 {
                member.add("claims", Rows::Values(&claims)).unwrap();
            }
            member.explain(sql).unwrap();
            fails(member.run(sql), Refused, if tight == 2 { "the limit is 1.00 MB" } else { "the limit is 100 kB" });
            member.run("SELECT 1").unwrap();
        });
    }
}

#[test]
fn a_setting_holds_for_none_if_its_call_failed_at_one() {
    let group = Group::new("rep3");
    let others = Barrier::new(4);
    let late = OnceLock::new();
    group.each(|me, links| {
        let mut member = group.join(me, 4, Options::default(), links).unwrap();
        let before = member.explain(JOIN).unwrap()[0].text();
        let valve = group.valve.clone();
        // Once the parties compute, all that m3 still has to hear is that the script has ended.
        member.on_event(move |event| {
            if me == 0 && matches!(event, Event::Progress { .. }) {
                valve.set_shut(true);
            }
        });
        if me == 3 {
            late.set(member.canceller()).unwrap();
        }
        let outcome = member.run("SET max_join_rows = 9; SELECT count(DISTINCT person) FROM claims");
        member.on_event(drop);
        if me == 3 {
            group.valve.set_shut(false);
            fails(outcome, Cancelled, "cancelled");
        } else {
            outcome.unwrap();
            if others.wait().is_leader() {
                late.get().unwrap().cancel();
            }
        }
        assert_eq!(member.explain(JOIN).unwrap()[0].text(), before);
        let answers = member.run("SELECT count(*) FROM claims a JOIN claims b ON a.kind = b.kind");
        if me == 4 {
            assert_eq!(rows(answers), "14");
        }
    });
}

#[test]
fn a_member_works_inside_an_async_task() {
    let group = Group::new("rep3");
    group.each(|me, links| {
        let answers = in_a_task(|| group.join(me, 4, Options::default(), links)?.run(JOIN)).unwrap();
        if me == 4 {
            assert_eq!(rows(Ok(answers)), JOINED);
        }
    });
}

#[test]
fn members_who_do_not_fit_together_do_not_join() {
    let group = Group::new("two");
    let mut other = Group::new("two");
    let two = || options(Scheme::Two);
    fails(Member::join(SCHEMA, two(), &group.roster(0), &group.keys[2], Vec::new()), Invalid, "link to each of m0, m1");
    fails(Member::join(SCHEMA, two(), &group.roster(0), &other.keys[2], Vec::new()), Invalid, "this key's certificate");
    fails(Member::join(SCHEMA, two(), &group.roster(9), &group.keys[2], Vec::new()), Invalid, "analyst m9");
    fails(Member::join(SCHEMA, Options::default(), &group.roster(0), &group.keys[0], Vec::new()), Invalid, "3 parties");
    fails(Member::join(SCHEMA, two(), &group.roster(0).owner("m9"), &group.keys[2], Vec::new()), Invalid, "owner m9");

    let says =
        |outcome: &Result<()>, words: &str| outcome.as_ref().is_err_and(|error| error.to_string().contains(words));
    let roster = |me| if me == 3 { group.roster(3).owner("m3") } else { group.roster(3) };
    let outcomes = group.each(|me, links| Member::join(SCHEMA, two(), &roster(me), &group.keys[me], links).map(drop));
    assert!(outcomes.iter().all(Result::is_err));

    let outcomes = group.each(|me, links| group.join(me, usize::from(me == 1), two(), links).map(drop));
    assert!(outcomes.iter().all(Result::is_err));
    assert!(outcomes.iter().any(|outcome| says(outcome, "protocol or roster")));

    // Party 1 has another key than the others know it by.
    other.keys = [&group.keys[..1], &other.keys[1..2], &group.keys[2..]].concat();
    let outcomes = group.each(|me, links| {
        let own_view = if me == 1 { &other } else { &group };
        own_view.join(me, 0, two(), links).map(drop)
    });
    assert!(outcomes.iter().all(|outcome| outcome.as_ref().is_err_and(|error| error.kind() == Failed)));
    assert!(outcomes.iter().any(|outcome| says(outcome, "not a pinned one")));
}
