//! Queries two insurers' claims and a registry of people, with all three parties inside this process.
//!
//! Run it with `cargo run --release --example embed`. For one party in each program, see `own_links`.

use std::sync::mpsc::channel;
use std::thread;

use orq_engine::dataflow::{Join, call, col, count_rows, table};
use orq_engine::{Answer, Engine, ErrorKind, Event, Function, Options, Result, Session, SortChoice, SqlType, Value};

const SCHEMA: &str = "
    CREATE TABLE people (id INTEGER PRIMARY KEY, region TEXT NOT NULL CHECK (region IN ('east', 'west')));
    CREATE TABLE claims (
        person INTEGER NOT NULL,
        cost INTEGER CHECK (cost BETWEEN 0 AND 100000),
        symptoms SMALLINT NOT NULL CHECK (symptoms BETWEEN 0 AND 255)  -- one bit for each
    )";

fn main() -> Result<()> {
    let mut options = Options::default();
    options.functions = vec![
        Function::scalar("count_bits", [SqlType::SmallInt], SqlType::SmallInt, |circuit, [word]| {
            (0..16).fold(circuit.int(0), |count, place| count + word.bit(place))
        }),
        Function::aggregate("all_bits", SqlType::SmallInt, |_, [a, b]| a | b),
    ];
    let mut engine = Engine::new(SCHEMA, options)?;
    let person = |id: i32, region: &str| vec![id.into(), region.into()];
    let claim = |person: i32, cost: Option<i32>, symptoms: i32| vec![person.into(), cost.into(), symptoms.into()];
    engine.add_rows("people", "registry", &[person(1, "east"), person(2, "west"), person(3, "west")])?;
    engine.add_rows("claims", "north", &[claim(1, Some(900), 0b0011), claim(2, Some(40), 0b0100)])?;
    engine.add_rows("claims", "south", &[claim(1, None, 0b1001), claim(3, Some(250), 0b0110)])?;

    let sql = "SELECT region, count(*), sum(cost) FROM people JOIN claims ON id = person WHERE cost > $1
               GROUP BY region ORDER BY region";
    let by_sql = show("SQL with a parameter", engine.run_with(sql, &[100.into()])?);
    assert_eq!(by_sql, ["east 1 900", "west 1 250"]);

    let joined = table("people").join(Join::Inner, table("claims"), col("id").eq(col("person")));
    let expensive = joined.clone().filter(col("cost").gt(100));
    let frame = expensive.aggregate([col("region")], [count_rows(), col("cost").sum()]).sort([col("region")]);
    assert_eq!(show("The same as a dataflow", engine.run(&frame.sql()?)?), by_sql);

    let sql = "SELECT count_bits(symptoms) AS symptoms, count(*) FROM claims GROUP BY 1 ORDER BY 1";
    assert_eq!(show("A function of our own", engine.run(sql)?), ["1 1", "2 3"]);

    let seen = call("count_bits", [call("all_bits", [col("symptoms")])]).alias("symptoms");
    let sql = joined.aggregate([col("region")], [seen]).sort([col("region")]).sql()?;
    println!("{}", engine.explain(&sql)?[0].text());
    assert_eq!(show("An aggregate of our own", engine.run(&sql)?), ["east 3", "west 2"]);

    watch_and_cancel()
}

/// Follows a long query from another thread, and stops it once it has begun.
fn watch_and_cancel() -> Result<()> {
    let mut options = Options::default();
    options.sort = SortChoice::Network;
    let mut engine = Engine::new(SCHEMA, options)?;
    let claims = Vec::from_iter((0..100_000).map(|row| vec![(row % 977).into(), Value::from(row), 0.into()]));
    engine.add_rows("claims", "north", &claims)?;

    let (sender, fractions) = channel();
    engine.on_event(move |event| {
        if let Event::Progress { done, total, .. } = event {
            _ = sender.send(done / total);
        }
    });
    let canceller = engine.canceller();
    let watcher = thread::spawn(move || {
        if let Ok(fraction) = fractions.recv() {
            println!("Progress: {:.2}% done, so cancelling", 100.0 * fraction);
            canceller.cancel();
        }
    });
    let outcome = engine.run("SELECT count(DISTINCT person * cost) FROM claims");
    assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::Cancelled));
    assert!(watcher.join().is_ok());
    assert_eq!(show("The engine goes on", engine.run("SELECT count(*) FROM claims")?), ["100000"]);
    Ok(())
}

/// Prints the first answer's rows, and returns them as lines of text.
fn show(title: &str, answers: Vec<Answer>) -> Vec<String> {
    let Answer { rows, stats, .. } = &answers[0];
    let lines = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(Value::to_string)).join(" ")));
    println!(
        "{title} ({} rounds, {} bytes from party 0)\n  {}\n",
        stats.rounds,
        stats.bytes_sent[0],
        lines.join("\n  ")
    );
    lines
}
