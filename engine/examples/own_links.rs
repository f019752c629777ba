//! Three employers learn nothing of each other's pay, and a study gets the mean for each job.
//!
//! Each thread stands for one organisation's program, which has its own key, rows and sockets.
//! Run it with `cargo run --release --example own_links`.

use std::error::Error;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::{mem, thread};

use orq_engine::member::{Key, Link, Member, Roster};
use orq_engine::{Answer, Options, Rows, Session, Value};

const SCHEMA: &str = "CREATE TABLE pay (job VARCHAR(8) NOT NULL, salary INTEGER NOT NULL)";
const QUERY: &str = "SELECT job, round(avg(salary)) FROM pay GROUP BY job ORDER BY job";

/// Each member has a name, and the pay of its nurse and its porter. The last has no staff, and is the analyst.
const MEMBERS: [(&str, Option<[i32; 2]>); 4] = [
    ("north", Some([41_000, 30_000])),
    ("south", Some([44_000, 29_000])),
    ("west", Some([47_000, 34_000])),
    ("study", None),
];

/// Does all that one organisation has to do: joins the others, adds its rows and runs the query.
fn program(roster: &Roster, key: &Key, links: Vec<Link>, pay: Option<[i32; 2]>) -> orq_engine::Result<Vec<Answer>> {
    let mut member = Member::join(SCHEMA, Options::default(), roster, key, links)?;
    if let Some([nurse, porter]) = pay {
        member.add("pay", Rows::Values(&[vec!["nurse".into(), nurse.into()], vec!["porter".into(), porter.into()]]))?;
    }
    member.run(QUERY)
}

fn main() -> Result<(), Box<dyn Error>> {
    // Keys stay where they are made. Only certificates travel.
    let keys: Vec<Key> = MEMBERS.iter().map(|_| Key::generate(1)).collect::<Result<_, _>>()?;
    let mut roster = Roster::new("study");
    for ((name, pay), key) in MEMBERS.iter().zip(&keys) {
        roster = match pay {
            Some(_) => roster.party(name, key.certificate()).owner(name),
            None => roster.guest(name, key.certificate()),
        };
    }

    // Any byte streams will do, since the members run mutual TLS inside them.
    let mut links = MEMBERS.map(|_| Vec::new());
    for later in 1..MEMBERS.len() {
        for earlier in 0..later {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            links[later].push(Link::tcp(MEMBERS[earlier].0, TcpStream::connect(listener.local_addr()?)?)?);
            links[earlier].push(Link::tcp(MEMBERS[later].0, listener.accept()?.0)?);
        }
    }

    let mut programs = Vec::new();
    for (member, key) in keys.into_iter().enumerate() {
        let (name, pay) = MEMBERS[member];
        let roster = roster.clone();
        let own_links = mem::take(&mut links[member]);
        programs.push((name, thread::spawn(move || program(&roster, &key, own_links, pay))));
    }
    for (name, program) in programs {
        let answers = program.join().map_err(|_| "a program panicked")??;
        let cells = Vec::from_iter(answers.iter().flat_map(|answer| &answer.rows).flatten().map(Value::to_string));
        println!("{name} gets {cells:?}");
        assert_eq!(cells, if name == "study" { &["nurse", "44000", "porter", "31000"][..] } else { &[] });
    }
    Ok(())
}
