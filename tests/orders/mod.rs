//! Joins and groupings in the orders that owners share with their rows.

mod answers;
mod transcripts;

use orq_engine::{Engine, Options, Value};

/// Keys have this many values.
const RANGE: i64 = 400;

/// With `is_dense`, the keys have a range that owners can map their rows to. The wide columns pay for the orders.
fn schema(is_dense: bool) -> String {
    let range = |column: &str, low: i64| {
        if is_dense { format!("CHECK ({column} BETWEEN {low} AND {})", RANGE - 1) } else { String::new() }
    };
    format!(
        "CREATE TABLE people (id INTEGER PRIMARY KEY {}, code VARCHAR(4) UNIQUE, age SMALLINT, note VARCHAR(90));
         CREATE TABLE visits (person INTEGER {} REFERENCES people, code VARCHAR(4) REFERENCES people (code),
                              day SMALLINT NOT NULL, fee SMALLINT, note VARCHAR(160));
         CREATE TABLE sparse (k INTEGER NOT NULL CHECK (k BETWEEN 0 AND 999999), note VARCHAR(90));
         CREATE INDEX by_k ON sparse (k);
         CREATE INDEX by_day ON visits (day, fee);",
        range("id", 0),
        range("person", -20),
    )
}

/// Owners' rows, as pairs of a table and the rows of one part.
type Parts = Vec<(&'static str, Vec<Vec<Value>>)>;

fn code(key: i64) -> Value {
    format!("{}{}", ["z", "a", "é"][key.rem_euclid(3) as usize], char::from(b'0' + (key.abs() / 3 % 70) as u8)).into()
}

fn person(id: i64, age: Value) -> Vec<Value> {
    vec![id.into(), if id < 210 && id % 7 != 0 { code(id) } else { Value::Null }, age, format!("n{id}").into()]
}

fn visit(person: Option<i64>, day: i64, fee: Value) -> Vec<Value> {
    vec![person.map_or(Value::Null, Value::from), person.map_or(Value::Null, code), day.into(), fee, Value::Null]
}

fn engine(is_dense: bool, parts: &Parts, options: Options) -> Engine {
    let members = options.protocol.members() + 1;
    let mut engine = Engine::new(&schema(is_dense), options).unwrap();
    engine.over(orq_net::memory(members));
    for (owner, (table, rows)) in parts.iter().enumerate() {
        engine.add_rows(table, &format!("owner{owner}"), rows).unwrap();
    }
    engine
}
