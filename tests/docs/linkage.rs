//! Runs the query of `docs/linkage.md` on made-up people.

use orq_engine::{Engine, Rule, Scheme, Value};

use super::{BlockKind, blocks_of};
use crate::support::{engine_with, options};

const PATIENTS: [&str; 5] = [
    "same,martha,okafor,19610203,2600,12",
    "mistyped,jonathan,lindqvist,19750809,3141,7",
    "moved,priya,raman,19881130,4000,221",
    "nameless,,castellano,19520617,5067,3",
    "absent,wei,zhang,19990101,6000,45",
];

/// The twin is a worse match than her sister. The stranger shares only a date of birth.
const INSURED: [&str; 6] = [
    "twin,marta,okafor,19610203,2600,12",
    "same,martha,okafor,19610203,2600,12",
    "mistyped,jonahtan,lindquist,19750890,3141,7",
    "moved,priya,raman,,2010,9",
    "nameless,rosa,castelano,19520617,5067,",
    "stranger,olivia,brown,19990101,7250,8",
];

fn table(lines: &[&str]) -> Vec<Vec<Value>> {
    let value = |field: &str| if field.is_empty() { Value::Null } else { field.into() };
    lines.iter().map(|line| line.split(',').map(value).collect()).collect()
}

#[test]
fn the_example_links_the_same_people_and_forms_no_cross_product() {
    let [schema, query] = &blocks_of(BlockKind::Linkage)[..] else { panic!("the page has a schema and a query") };
    let tables = [("patients", table(&PATIENTS)), ("insured", table(&INSURED))];
    let answer = engine_with(&schema.text, &tables, options(Scheme::Clear)).run(&query.text).unwrap().pop().unwrap();
    let linked = ["mistyped", "moved", "nameless", "same"].map(|id| vec![Value::from(id); 2]);
    assert_eq!(answer.rows, linked);

    let mut engine = Engine::new(&schema.text, options(Scheme::Rep3)).unwrap();
    for (table, _) in tables {
        engine.assume_rows(table, 5000).unwrap();
    }
    let plan = engine.explain(&query.text).unwrap().pop().unwrap();
    assert!(plan.rules().contains(&Rule::SplitOr) && !plan.text().contains("all pairs"), "{}", plan.text());
}

#[test]
fn as_a_materialized_view_the_example_links_once() {
    let [schema, query] = &blocks_of(BlockKind::Linkage)[..] else { panic!("the page has a schema and a query") };
    let (bound, links) = query.text.split_once(';').unwrap();
    let (candidates, _) = links.split_once("SELECT DISTINCT ON").unwrap();
    let best = "QUALIFY row_number() OVER (PARTITION BY patient ORDER BY score DESC) = 1";
    let view = format!("{candidates} SELECT patient, member FROM candidates WHERE score >= 1.8 {best}");
    let schema = format!("{} CREATE MATERIALIZED VIEW links AS {view}", schema.text);
    let mut engine = Engine::new(&schema, options(Scheme::Rep3)).unwrap();
    for table in ["patients", "insured"] {
        engine.assume_rows(table, 5000).unwrap();
    }
    for sql in
        ["SELECT count(*) FROM links", "SELECT postcode FROM links JOIN insured ON id = member WHERE patient < 'm'"]
    {
        let plan = engine.explain(&format!("{bound}; {sql}")).unwrap().pop().unwrap().text();
        assert!(plan.contains("links (materialized)"), "{plan}");
    }
}
