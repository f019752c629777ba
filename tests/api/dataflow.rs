//! The dataflow API: a frame has the same plan, rows and refusals as the equivalent SQL.

use orq_engine::ErrorKind::{Invalid, Refused};
use orq_engine::dataflow::{Frame, Join, call, col, col_of, count_rows, lit, table, when};
use orq_engine::{Engine, Scheme, SqlType, Value};

use super::session::HOSTILE;
use super::{SCHEMA, engine, fails, rows, sorted, tables};
use crate::support::{engine_with, options, orq_sql, root};

fn joined(kind: Join) -> Frame {
    table("people").join(kind, table("claims"), col("id").eq(col("person")))
}

#[test]
fn a_frame_has_the_plan_and_the_rows_of_its_sql() {
    let claims = || table("claims");
    let people = || table("people");
    let cases = [
        (joined(Join::Inner), "SELECT * FROM people JOIN claims ON id = person"),
        (joined(Join::Left), "SELECT * FROM people LEFT JOIN claims ON id = person"),
        (joined(Join::Right), "SELECT * FROM people RIGHT JOIN claims ON id = person"),
        (joined(Join::Full), "SELECT * FROM people FULL JOIN claims ON id = person"),
        (joined(Join::Semi), "SELECT * FROM people WHERE EXISTS (SELECT * FROM claims WHERE id = person)"),
        (joined(Join::Anti), "SELECT * FROM people WHERE NOT EXISTS (SELECT * FROM claims WHERE id = person)"),
        (
            people().join(Join::Inner, claims(), lit(true)).aggregate([], [count_rows()]),
            "SELECT count(*) FROM people, claims",
        ),
        (
            claims().filter(col("kind").is_in([0, 2]).or(!col("cost").is_null())).filter((-col("person")).lt(-1)),
            "SELECT * FROM claims WHERE (kind IN (0, 2) OR cost IS NOT NULL) AND -person < -1",
        ),
        (
            claims()
                .derive([(col("cost") * 2 - (col("kind") - 1)).alias("x")])
                .filter(col("x").ge(9))
                .select([col("x")]),
            "SELECT cost * 2 - (kind - 1) AS x FROM claims WHERE cost * 2 - (kind - 1) >= 9",
        ),
        (
            people().filter(col("born").le("1971-01-01").and(col("name").like("%n%"))).select([
                call("upper", [col("name")]),
                when(col("id").ne(1), col("id") % 2, Value::Null).cast(SqlType::BigInt),
            ]),
            "SELECT upper(name), CASE WHEN id <> 1 THEN id % 2 END::bigint FROM people \
             WHERE born <= '1971-01-01' AND name LIKE '%n%'",
        ),
        (
            joined(Join::Left)
                .aggregate([col_of("people", "name")], [col("cost").avg().alias("mean"), col("kind").count_distinct()])
                .filter(col("mean").gt(0))
                .sort([col("mean").desc().nulls_last(), col("name").asc()])
                .limit(3)
                .offset(1),
            "SELECT name, avg(cost) AS mean, count(DISTINCT kind) FROM people LEFT JOIN claims ON id = person \
             GROUP BY name HAVING avg(cost) > 0 ORDER BY mean DESC NULLS LAST, name LIMIT 2 OFFSET 1",
        ),
        (
            claims().aggregate(
                [(col("kind") / 2).alias("half")],
                [col("cost").min(), col("cost").max(), col("cost").count()],
            ),
            "SELECT kind / 2 AS half, min(cost), max(cost), count(cost) FROM claims GROUP BY 1",
        ),
        (
            claims().sort([col("cost").asc().nulls_first()]).limit(3).select([col("kind").alias("cost")]),
            "SELECT kind FROM claims ORDER BY cost NULLS FIRST LIMIT 3",
        ),
        (
            claims().sort([col("cost")]).limit(3).aggregate([], [col("kind").sum()]),
            "SELECT sum(kind) FROM (SELECT * FROM claims ORDER BY cost LIMIT 3) t",
        ),
        (
            claims().sort([col("cost")]).limit(3).filter(col("kind").lt(2)),
            "SELECT * FROM (SELECT * FROM claims ORDER BY cost LIMIT 3) t WHERE kind < 2 ORDER BY cost",
        ),
        (claims().select([col("kind")]).distinct().sort([col("kind")]), "SELECT DISTINCT kind FROM claims ORDER BY 1"),
        (
            people().select([col("id")]).union_all(claims().select([col("person")])).distinct(),
            "SELECT id FROM people UNION SELECT person FROM claims",
        ),
        (
            people().filter(col("id").gt(1)).join(
                Join::Full,
                claims().filter(col("kind").eq(1)),
                col("id").eq(col("person")),
            ),
            "SELECT * FROM (SELECT * FROM people WHERE id > 1) p FULL JOIN (SELECT * FROM claims WHERE kind = 1) c ON id = person",
        ),
        (
            people().alias("next").join(
                Join::Left,
                joined(Join::Inner),
                col_of("next", "id").eq(col_of("people", "id") + 1),
            ),
            "SELECT * FROM people next LEFT JOIN (people JOIN claims ON id = person) ON next.id = people.id + 1",
        ),
        (table("totals").filter(col("person").is_in([0; 0])), "SELECT * FROM totals WHERE false"),
    ];
    let mut planner = engine();
    let mut runner = engine_with(SCHEMA, &tables(), options(Scheme::Clear));
    for (frame, sql) in cases {
        let built = frame.sql().unwrap();
        let mut plan = |sql: &str| planner.explain(sql).unwrap_or_else(|error| panic!("{sql}: {error}"))[0].text();
        assert_eq!(plan(&built), plan(sql), "{built}");
        let ours = rows(runner.run(&built));
        let theirs = rows(runner.run(sql));
        assert!(ours == theirs || (!sql.contains("ORDER BY") && sorted(&ours) == sorted(&theirs)), "{built}: {ours}");
    }
}

#[test]
fn no_name_or_value_is_read_as_sql() {
    for text in HOSTILE {
        let quoted = format!("\"{}\"", text.replace('"', "\"\""));
        let mut engine =
            Engine::new(&format!("CREATE TABLE {quoted} ({quoted} TEXT)"), options(Scheme::Clear)).unwrap();
        engine.add_rows(text, "north", &[vec![text.into()], vec!["other".into()]]).unwrap();
        let frame = table(text).alias(text).filter(col_of(text, text).eq(text)).select([col(text).alias(text)]);
        let answer = engine.run(&frame.sql().unwrap()).unwrap().remove(0);
        assert_eq!((&*answer.columns[0].name, answer.rows), (text, vec![vec![text.into()]]));
        fails(engine.run(&table(text).select([call(text, [lit(1)])]).sql().unwrap()), Invalid, "is not supported");
    }
}

#[test]
fn what_cannot_be_meant_is_an_error() {
    let kinds = || table("claims").sort([col("cost")]).select([col("kind")]);
    fails(kinds().filter(col("kind").gt(0)).sql(), Invalid, "sort after");
    fails(kinds().distinct().limit(1).aggregate([], [count_rows()]).sql(), Invalid, "sort after");
    fails(table("people").join(Join::Semi, table("people"), lit(true)).sql(), Invalid, "give one an alias");
    fails(table("people").select([]).sql(), Invalid, "at least one column");
    fails(table("people").filter(col("born").lt(Value::Date(i32::MIN))).sql(), Invalid, "outside the years");
    let total = table("claims").sort([col("cost")]).limit(2).select([col("kind").sum()]);
    fails(engine().run(&total.sql().unwrap()), Invalid, "GROUP BY");
}

#[test]
fn a_frame_is_held_to_the_policy() {
    let mut options = options(Scheme::Clear);
    options.policy =
        Some("[[grant]]\ncolumns = ['claims.cost']\nto = ['analyst']\nuses = ['sum']\nexact = true".into());
    let mut engine = engine_with(SCHEMA, &tables(), options);
    let mut run = |frame: Frame| engine.run(&frame.aggregate([], [col("cost").sum()]).sql().unwrap());
    assert_eq!(rows(run(table("claims"))), "38.75");
    fails(run(table("claims").filter(col("cost").gt(20))), Refused, "claims.cost");
}

#[test]
fn the_command_line_sql_and_a_frame_give_the_same_rows() {
    let sql =
        "SELECT title, count(*), round(avg(pay)) AS pay FROM staff JOIN teams ON team = teams.id GROUP BY 1 ORDER BY 1";
    let frame = table("staff")
        .join(Join::Inner, table("teams"), col("team").eq(col_of("teams", "id")))
        .aggregate([col("title")], [count_rows(), call("round", [col("pay").avg()]).alias("pay")])
        .sort([col("title")]);
    let args = ["run", "--schema", "examples/schema.sql", "--data", "examples", "--format", "csv", sql];
    let printed = Vec::from_iter(orq_sql(root(), &args, "").out.lines().skip(1)).join(" ");
    let schema = std::fs::read_to_string(root().join("examples/schema.sql")).unwrap();
    let mut engine = Engine::new(&schema, options(Scheme::Rep3)).unwrap();
    engine.use_folder(root().join("examples"));
    let all = [printed, rows(engine.run(sql)), rows(engine.run(&frame.sql().unwrap()))];
    assert_eq!(all, ["research,3,6450 sales,3,3734"; 3]);
}
