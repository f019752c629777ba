//! Each rule fires where it must and not where it must not, saves something, and changes no answer.

use orq_engine::{Options, Rule, Scheme, SortChoice};

use super::{SCHEMA, SIZES, explain, filled, rep3};
use crate::support::options;

/// Returns the rules that need no online owner and no append. The others have their examples with the tests of those.
fn rules() -> impl Iterator<Item = Rule> {
    Rule::ALL.iter().copied().filter(|rule| !crate::owners::RULES.contains(rule) && *rule != Rule::PartsApart)
}

/// Returns a query where the rule fires, and a similar one where it does not.
fn examples(rule: Rule) -> [&'static str; 2] {
    match rule {
        Rule::PullUpCorrelation => [
            "SELECT count(*) FROM people WHERE EXISTS (SELECT 1 FROM sales WHERE buyer = id)",
            "SELECT count(*) FROM people WHERE EXISTS (SELECT 1 FROM sales)",
        ],
        Rule::FuseGroupJoin => [
            "SELECT count(*) FROM people WHERE id IN (SELECT buyer FROM sales GROUP BY buyer HAVING sum(price) > 900)",
            "SELECT count(*) FROM people WHERE id IN (SELECT buyer FROM sales GROUP BY buyer, day HAVING sum(price) > 900)",
        ],
        Rule::FactorOr => [
            "SELECT count(*) FROM shops, sales WHERE shop = id AND day < 5 OR shop = id AND price > 900",
            "SELECT count(*) FROM shops, sales WHERE shop = id AND (day < 5 OR price > 900)",
        ],
        Rule::FilterPushdown => [
            "SELECT sum(price) FROM people, sales WHERE buyer = id AND mail LIKE '%1@%'",
            "SELECT count(*) FROM people LEFT JOIN cards ON person = id WHERE credit IS NULL",
        ],
        Rule::ConstantPushdown => [
            "SELECT * FROM (SELECT buyer, day, sum(price) FROM sales GROUP BY buyer, day) t WHERE day = 13",
            "SELECT * FROM (SELECT buyer, day, sum(price) FROM sales GROUP BY buyer, day) t WHERE day < 13",
        ],
        Rule::FinestSet => [
            "SELECT tier, day % 2, sum(price) FROM sales JOIN people ON buyer = id GROUP BY ROLLUP (tier, day % 2)",
            "SELECT buyer, price, sum(day) FROM sales GROUP BY ROLLUP (buyer, price)",
        ],
        Rule::CrossMultiply => [
            "SELECT count(*) FROM sales WHERE price * 1.0 / (day - 30.5) > 2.5",
            "SELECT count(*) FROM sales WHERE price * 1.0 / (day - 30.5) > buyer",
        ],
        Rule::SubqueryPushdown => [
            "SELECT sum(price) FROM people, sales WHERE buyer = id AND EXISTS (SELECT 1 FROM visits WHERE visitor = town)",
            "SELECT count(*) FROM people WHERE EXISTS (SELECT 1 FROM visits WHERE visitor = town)",
        ],
        Rule::EagerProjection => [
            "SELECT count(*) FROM (SELECT id, (SELECT sum(price) FROM sales WHERE buyer = id) FROM people) t",
            "SELECT person, credit FROM cards",
        ],
        Rule::CommonSubplans => [
            "WITH t AS (SELECT town, sum(age) AS s FROM people GROUP BY town) SELECT town FROM t WHERE s = (SELECT max(s) FROM t)",
            "SELECT town, sum(age) FROM people GROUP BY town",
        ],
        Rule::PreAggregate => [
            "SELECT sum(price) FROM sales JOIN visits ON buyer = visitor",
            "SELECT price, age FROM sales JOIN people ON buyer = id",
        ],
        Rule::GroupBothSides => [
            "SELECT tier, visitor, count(*) FROM people JOIN visits ON town = day GROUP BY tier, visitor",
            "SELECT visitor, count(*) FROM people JOIN visits ON town = day GROUP BY visitor",
        ],
        Rule::DeferRepeats => [
            "SELECT price FROM sales JOIN visits ON buyer = visitor ORDER BY price LIMIT 9",
            "SELECT price, age FROM sales JOIN people ON buyer = id ORDER BY price LIMIT 9",
        ],
        Rule::JoinOrder => [
            "SELECT price, credit FROM sales, people, cards WHERE buyer = id AND town = person",
            "SELECT sum(price) FROM sales, people WHERE buyer = id",
        ],
        Rule::EvaluateAtSource => [
            "SELECT count(*) FROM sales JOIN people ON buyer = id WHERE mail LIKE '1%' OR price > 500",
            "SELECT count(*) FROM sales JOIN people ON buyer = id WHERE age > day",
        ],
        Rule::PullUpPredicates => [
            "SELECT price FROM sales LEFT JOIN people ON buyer = id AND day = town WHERE age IS NULL",
            "SELECT price FROM sales LEFT JOIN people ON buyer = id WHERE age IS NULL",
        ],
        Rule::UniqueJoin => [
            "SELECT age, credit FROM people JOIN cards ON person = id",
            "SELECT age, price FROM people JOIN sales ON buyer = id",
        ],
        Rule::LookupJoin => [
            "SELECT sum(price) FROM sales JOIN shops ON shop = id WHERE name LIKE '%1'",
            "SELECT sum(price) FROM sales JOIN people ON buyer = id WHERE age > 30",
        ],
        Rule::BandJoin => [
            "SELECT count(*) FROM sales s JOIN visits v ON buyer = visitor AND s.day > v.day",
            "SELECT count(*) FROM sales s JOIN visits v ON buyer = visitor AND s.day = v.day",
        ],
        Rule::SplitOr => [
            "SELECT count(*) FROM sales JOIN people ON buyer = id OR day = town",
            "SELECT count(*) FROM sales JOIN people ON buyer = id AND (age > 30 OR day = town)",
        ],
        Rule::BestMatch => [
            "SELECT sum(v.day) FROM sales s ASOF JOIN visits v ON buyer = visitor AND s.day >= v.day",
            "SELECT sum(age) FROM sales ASOF JOIN people ON buyer = id AND day >= town",
        ],
        Rule::SortReuse => [
            "SELECT count(*) FROM visits a JOIN visits b ON a.visitor = b.visitor",
            "SELECT count(*) FROM visits a JOIN visits b ON a.visitor = b.day",
        ],
        Rule::MergeRuns => [
            "SELECT (SELECT count(*) FROM sales a JOIN sales b ON a.buyer = b.buyer), (SELECT sum(price) FROM sales JOIN visits ON buyer = visitor)",
            "SELECT sum(price) FROM sales JOIN visits ON buyer = visitor",
        ],
        Rule::RangeJoin => [
            "SELECT sum(price * weight) FROM sales JOIN days USING (day)",
            "SELECT sum(price * age) FROM sales JOIN people ON buyer = id",
        ],
        Rule::OwnerOrders => [
            "SELECT sum(age * credit) FROM people JOIN cards ON person = id",
            "SELECT count(*) FROM sales JOIN visits ON buyer = visitor",
        ],
        Rule::KeysInPlace => [
            "SELECT mail, count(*) FROM people GROUP BY mail",
            "SELECT town, sum(age), max(id) FROM people GROUP BY town",
        ],
        Rule::ReduceKeys => [
            "SELECT id, mail, count(*) FROM people GROUP BY id, mail",
            "SELECT town, age, count(*) FROM people GROUP BY town, age",
        ],
        Rule::GroupByDomain => {
            ["SELECT tier, count(*) FROM people GROUP BY tier", "SELECT town, count(*) FROM people GROUP BY town"]
        }
        Rule::NarrowRanges => [
            "SELECT day, count(*) FROM visits WHERE day < 4 GROUP BY day",
            "SELECT day, count(*) FROM visits WHERE day < visitor GROUP BY day",
        ],
        Rule::Trim => [
            "SELECT town, avg(price) FROM sales JOIN people ON buyer = id GROUP BY town, shop / 30",
            "SELECT buyer, avg(price) FROM sales GROUP BY buyer",
        ],
        Rule::TopK => ["SELECT price FROM sales ORDER BY price LIMIT 3", "SELECT price FROM sales ORDER BY price"],
        Rule::LateFetch => ["SELECT mail FROM people ORDER BY id LIMIT 3", "SELECT mail FROM people ORDER BY id"],
        Rule::HashKeys => ["SELECT count(*) FROM people GROUP BY mail", "SELECT count(*) FROM people GROUP BY town"],
        Rule::RankText => [
            "SELECT name, day, sum(price) FROM sales JOIN shops ON shop = id GROUP BY name, day",
            "SELECT name, count(*) FROM shops GROUP BY name",
        ],
        Rule::DualSharing => ["SELECT sum(price) FROM sales", "SELECT count(*) FROM people WHERE tier = 'gold'"],
        Rule::ShallowCircuits => ["SELECT name < 'shop 3' FROM shops", "SELECT price < buyer FROM sales"],
        Rule::AnalystFinishes => [
            "SELECT shop, sum(price) / 7.0 FROM sales GROUP BY shop ORDER BY 2",
            "SELECT shop, avg(price) FROM sales GROUP BY shop ORDER BY max(day)",
        ],
        rule => panic!("{} needs examples", rule.name()),
    }
}

/// Merges pay most where a sorting network is asked for, and a merge of owners' orders beats a sort of unique keys.
fn for_rule(rule: Rule, mut options: Options, is_on: bool) -> Options {
    options.sort = if rule == Rule::MergeRuns { SortChoice::Network } else { SortChoice::Auto };
    if rule == Rule::UniqueJoin {
        options.disabled.push(Rule::OwnerOrders);
    }
    if !is_on {
        options.disabled.push(rule);
    }
    options
}

#[test]
fn each_rule_fires_only_where_it_applies() {
    let mut faults = Vec::new();
    for rule in rules() {
        for (sql, wanted) in examples(rule).into_iter().zip([true, false]) {
            if explain(SCHEMA, &SIZES, for_rule(rule, rep3(), true), sql).rules().contains(&rule) != wanted {
                faults.push(format!("{} must fire: {wanted}, in {sql}", rule.name()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_rule_makes_its_example_slower() {
    // Small enough that all pairs stay within their limit.
    let sizes =
        SIZES.map(|(table, rows)| (table, (rows / 100).max(30).min(if table == "sales" { 4000 } else { rows })));
    for rule in rules() {
        let [with, without] =
            [true, false].map(|on| explain(SCHEMA, &sizes, for_rule(rule, rep3(), on), examples(rule)[0]));
        assert!(!without.rules().contains(&rule), "{}", rule.name());
        assert!(with.seconds() <= without.seconds() * 1.001, "{}:\n{}\n{}", rule.name(), with.text(), without.text());
    }
}

#[test]
fn no_rule_changes_its_examples_answer() {
    for rule in rules() {
        let [with, without] = [true, false].map(|is_on| {
            let answers = filled(40, for_rule(rule, options(Scheme::Clear), is_on)).run(examples(rule)[0]).unwrap();
            let mut rows = Vec::from_iter(answers[0].rows.iter().map(|row| format!("{row:?}")));
            rows.sort();
            rows
        });
        assert!(with == without && !with.is_empty(), "{}: {with:?} {without:?}", rule.name());
    }
}

#[test]
fn a_merge_gives_the_answer_of_a_sort() {
    let [merged, sorted] = [true, false].map(|is_on| {
        let mut engine = filled(40, for_rule(Rule::MergeRuns, rep3(), is_on));
        let sql = examples(Rule::MergeRuns)[0];
        assert_eq!(engine.explain(sql).unwrap()[0].rules().contains(&Rule::MergeRuns), is_on);
        engine.run(sql).unwrap().remove(0).rows
    });
    assert_eq!(merged, sorted);
}
