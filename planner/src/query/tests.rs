//! The physical plans of small queries, against those recorded in `physical_plans.txt`. `ORQ_RECORD=1` records anew.

use std::fs;
use std::sync::Arc;

use orq_catalog::{DEFAULT_TEXT_BYTES, Schema};
use orq_cost::Cost;

use super::{Bound, QueryPlan};
use crate::context::{Costs, PlanningInputs, TableSize};
use crate::explain::labels;
use crate::options::Options;
use crate::physical::test_model::TestModel;
use crate::physical::{Method, PhysicalPlan};
use crate::sql::script::{Script, Statement};

const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/query/physical_plans.txt");

const SCHEMA: &str = "
    CREATE TABLE regions (code SMALLINT PRIMARY KEY CHECK (code BETWEEN 0 AND 15), tax SMALLINT NOT NULL);
    CREATE TABLE people (
        id INT PRIMARY KEY, age SMALLINT NOT NULL CHECK (age BETWEEN 0 AND 127),
        region SMALLINT NOT NULL CHECK (region BETWEEN 0 AND 15)
    );
    CREATE TABLE scores (person INT PRIMARY KEY, score SMALLINT NOT NULL);
    CREATE TABLE orders (buyer INT NOT NULL, total INT NOT NULL)";
const ROWS: [usize; 4] = [16, 2000, 2000, 10_000];

const QUERIES: [&str; 13] = [
    "SELECT sum(total) FROM orders JOIN people ON buyer = id WHERE age > 30",
    "SELECT age, tax FROM people JOIN regions ON region = code",
    "SELECT age, score FROM people LEFT JOIN scores ON id = person",
    "SELECT tax, max(total) FROM regions, orders, people WHERE buyer = id AND region = code GROUP BY tax",
    "SELECT id, (SELECT count(*) FROM orders WHERE total < age) FROM people",
    "SELECT count(*) FROM orders a JOIN orders b ON a.buyer = b.buyer",
    "SELECT age, tax FROM people JOIN regions ON age * tax > 100",
    "SELECT score, total FROM scores JOIN orders ON score = total",
    "SELECT region, count(*) FROM people GROUP BY region",
    "SELECT age, region, sum(id) FROM people CROSS JOIN (VALUES (1), (2)) AS twice GROUP BY age, region",
    "SELECT buyer, sum(total) FROM orders GROUP BY buyer ORDER BY 2 DESC LIMIT 5",
    "SELECT buyer, rank() OVER (PARTITION BY buyer ORDER BY total) FROM orders",
    "SELECT age + 1 AS next FROM people ORDER BY age",
];

fn plan(sql: &str, options: &Options, inputs: PlanningInputs) -> QueryPlan {
    let schema = Arc::new(Schema::parse(SCHEMA, DEFAULT_TEXT_BYTES).unwrap());
    let Statement::Query(query) = Script::parse(sql).unwrap().statements.remove(0) else { panic!("{sql} is no query") };
    let prepared = Bound::new(&schema, query).unwrap().prepare(options, None).unwrap();
    let costs = Costs { model: Arc::new(TestModel), start: Cost::new(1), clear: Arc::new(TestModel) };
    Arc::new(prepared).plan(costs, inputs).unwrap()
}

fn inputs() -> PlanningInputs {
    PlanningInputs::new(ROWS.map(|rows| TableSize { rows, ..TableSize::default() }).to_vec())
}

/// Unlike `explain`, this prints the algorithms as their types have them, and no costs.
fn print(plan: &PhysicalPlan, place: usize, depth: usize, out: &mut String) {
    let operator = &plan.operators[place];
    let indent = "  ".repeat(depth);
    let heading = format!("{} {}", labels::name(&operator.kind), labels::detail(&operator.kind));
    *out += &format!("{indent}{} ({} rows of {} bits)\n", heading.trim_end(), operator.rows, operator.width);
    for method in &operator.methods {
        *out += &format!("{indent}  - {method:?}\n");
    }
    for &input in &operator.inputs {
        print(plan, input, depth + 1, out);
    }
}

#[test]
fn the_physical_plans_are_the_recorded_ones() {
    let options = Options { max_join_rows: Some(40_000), ..Options::default() };
    let mut fresh = String::new();
    for sql in QUERIES {
        let physical = plan(sql, &options, inputs()).explanation.plan;
        fresh += &format!("{sql}\n");
        print(&physical, physical.root(), 1, &mut fresh);
        fresh.push('\n');
    }
    if std::env::var_os("ORQ_RECORD").is_some() {
        fs::write(RECORDED, &fresh).unwrap();
    }
    assert!(fresh == fs::read_to_string(RECORDED).unwrap(), "the plans are now:\n{fresh}");
}

#[test]
fn a_stored_permutation_takes_the_place_of_its_sort() {
    let sql = "SELECT sum(total * age) FROM orders JOIN people ON buyer = id";
    let methods = |plan: QueryPlan| {
        Vec::from_iter(plan.explanation.plan.operators.into_iter().flat_map(|operator| operator.methods))
    };
    let first = plan(sql, &Options::default(), inputs());
    let stored = first.kept_permutations().into_iter().map(|(name, _)| name).collect();
    let second = methods(plan(sql, &Options::default(), PlanningInputs { stored, ..inputs() }));
    assert!(methods(first).iter().any(|method| matches!(method, Method::Sort(shape) if shape.rows == 14_000)));
    assert!(second.contains(&Method::StoredSort { rows: 14_000 }));
    assert!(!second.iter().any(|method| matches!(method, Method::Sort(_))));
}
