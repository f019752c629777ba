//! Tests of what a threshold withholds, what it shows, and what it refuses.

use orq_engine::{Engine, Scheme};

use super::staff::{staff, with_head_paid};
use super::{JOINED, assert_refused, assert_usual, every_use, grant, rows, study, study_grants, threshold};

const IN_BUYERS: &str = "(SELECT 1 FROM buyers b WHERE b.card = m.card)";
const ROLES: &str = "(SELECT role, count(*) AS n, sum(pay) AS total FROM staff GROUP BY role) t";
const OFFICES: &str = "(SELECT office, count(*) AS n, sum(pay) AS total FROM staff GROUP BY office) t";

fn policy() -> String {
    every_use() + &threshold("staff", "id", 5) + &threshold("members", "id", 10) + &threshold("buyers", "id", 10)
}

fn protected() -> Engine {
    staff(Some(&policy()))
}

fn assert_shown(engine: &mut Engine, cases: &[(&str, &[&str])]) {
    for (sql, wanted) in cases {
        assert_eq!(rows(engine, sql), *wanted, "{sql}");
    }
}

#[test]
fn people_are_counted_and_not_rows() {
    let policy = study_grants() + &grant("claims.patient", "group") + &threshold("claims", "patient", 5);
    let mut governed = study(Scheme::Clear, Some(&policy));
    let mut free = study(Scheme::Clear, None);
    let enough = "HAVING count(DISTINCT patient) >= 5";
    let unmatched = "FROM people WHERE NOT EXISTS (SELECT 1 FROM claims WHERE patient = id";
    let each = "(SELECT patient, kind, sum(cost) AS total FROM claims GROUP BY 1, 2) t";
    let twice = "claims a JOIN claims b USING (patient) WHERE a.kind = 7";
    for (sql, having, count) in [
        (&*format!("SELECT zip, count(*) {JOINED} GROUP BY zip"), enough, 3),
        ("SELECT patient, count(*) FROM claims GROUP BY patient", enough, 0),
        (&format!("SELECT sum(cost) {JOINED} WHERE age < 25"), enough, 1),
        (&format!("SELECT sum(cost) {JOINED} WHERE age < 24"), enough, 0),
        ("SELECT count(*) FROM claims WHERE kind = 99", enough, 0),
        ("SELECT kind FROM claims GROUP BY kind", enough, 2),
        (&format!("SELECT kind, count(*), avg(total) FROM {each} GROUP BY kind"), enough, 2),
        (&format!("SELECT sum(a.cost) FROM {twice}"), enough, 0),
        (&format!("SELECT count(*) {unmatched})"), "HAVING count(*) >= 5", 0),
        (&format!("SELECT count(*) {unmatched} AND kind = 7)"), "HAVING count(*) >= 5", 1),
    ] {
        let shown = rows(&mut governed, sql);
        assert_eq!((&shown, shown.len()), (&rows(&mut free, &format!("{sql} {having}")), count), "{sql}");
    }
    // The total of one person is that person's value still.
    assert_refused(
        &mut governed,
        &format!("SELECT max(total) FROM {each}"),
        "claims.cost: analyst has no grant to max",
    );
}

#[test]
fn subqueries_and_joins_compute_what_they_would_without_a_threshold() {
    let members = "SELECT count(*) FROM members m";
    assert_shown(
        &mut protected(),
        &[
            (&format!("{members} WHERE EXISTS {IN_BUYERS}"), &["36"]),
            (&format!("{members} WHERE NOT EXISTS {IN_BUYERS}"), &["24"]),
            (&format!("{members} WHERE card IN (SELECT card FROM buyers)"), &["36"]),
            (&format!("{members} WHERE card IN (SELECT DISTINCT card FROM buyers)"), &["36"]),
            (&format!("{members} WHERE card NOT IN (SELECT card FROM buyers)"), &["24"]),
            (&format!("{members} WHERE (id, card) NOT IN (SELECT id, card FROM buyers)"), &["60"]),
            (
                &format!(
                    "{members} WHERE EXISTS (SELECT 1 FROM buyers b WHERE b.card = m.card AND b.id <> m.id LIMIT 1)"
                ),
                &["36"],
            ),
            (&format!("{members} JOIN buyers USING (card)"), &["72"]),
            (&format!("{members} LEFT JOIN buyers USING (card)"), &["96"]),
            (&format!("{members} FULL JOIN buyers USING (card)"), &["120"]),
            (&format!("{members} LEFT JOIN buyers b USING (card) WHERE b.id IS NULL"), &["24"]),
            ("SELECT count(*) FROM (SELECT card FROM members INTERSECT SELECT card FROM buyers) t", &["18"]),
            ("SELECT count(*) FROM (SELECT card FROM members EXCEPT SELECT card FROM buyers) t", &["12"]),
            // These are 16 members, but 8 keys, and then 10 members that match 8 buyers.
            (&format!("{members} WHERE card < 8 AND NOT EXISTS {IN_BUYERS}"), &[]),
            (&format!("{members} WHERE card < 17 AND card IN (SELECT card FROM buyers WHERE id > 1)"), &[]),
        ],
    );
}

#[test]
fn keys_that_repeat_on_both_sides_need_no_pairs() {
    let schema = "CREATE TABLE members (id INTEGER PRIMARY KEY, card INTEGER, zip INTEGER);
                  CREATE TABLE buyers (id INTEGER, card INTEGER, cost INTEGER); CREATE TABLE staff (id INTEGER)";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("schema.sql"), schema).unwrap();
    std::fs::write(folder.path().join("policy.toml"), policy()).unwrap();
    let sql = "SELECT count(*) FROM members JOIN buyers USING (card);
        SELECT zip, avg(cost), count(DISTINCT m.id) FROM members m JOIN buyers USING (card) GROUP BY zip;
        SELECT zip, count(*), sum(cost) FROM members LEFT JOIN buyers USING (card) GROUP BY zip;
        SELECT zip, count(*) FROM members WHERE card NOT IN (SELECT card FROM buyers) GROUP BY zip";
    let files = ["explain", "--schema", "schema.sql", "--policy", "policy.toml"];
    let sizes = ["--rows", "members=100000", "--rows", "buyers=100000", sql];
    let outcome = crate::support::orq_sql(folder.path(), &[&files[..], &sizes].concat(), "");
    assert_eq!(outcome.status, 0, "{}", outcome.err);
}

#[test]
fn a_small_cell_is_null_and_its_row_stays() {
    let head = "FILTER (WHERE role = 'head')";
    let nobody = "FILTER (WHERE role = 'nobody')";
    assert_shown(
        &mut protected(),
        &[
            (
                &format!("SELECT count(*), count(*) {head}, count(*) {nobody}, median(pay) {head} FROM staff"),
                &["40 NULL NULL NULL"],
            ),
            (
                "SELECT count(*), max(CASE WHEN id < 5 THEN pay END), count(nullif(id > 4, true)) FROM staff",
                &["40 NULL NULL"],
            ),
            (
                "SELECT count(*), sum(CASE WHEN id = 1 THEN pay ELSE 0 END), avg(pay * (1 / id)) FROM staff",
                &["40 NULL NULL"],
            ),
            (
                &format!(
                    "SELECT coalesce(sum(pay) {head}, 0), count(*) {head} IS NULL, count(*) - count(*) {head} FROM staff"
                ),
                &["NULL NULL NULL"],
            ),
            ("SELECT (SELECT pay FROM staff WHERE id = 1), (SELECT count(*) FROM staff)", &["NULL 40"]),
            ("SELECT EXISTS (SELECT 1 FROM staff WHERE id = 1), 'clerk' IN (SELECT role FROM staff)", &["NULL true"]),
            (
                &format!(
                    "SELECT x, coalesce(n, 0) FROM (VALUES ('clerk'), ('head'), ('none')) v (x) LEFT JOIN {ROLES} ON role = x"
                ),
                &["clerk 18", "head NULL", "none NULL"],
            ),
        ],
    );
}

#[test]
fn a_subtotal_does_not_give_away_what_is_withheld_under_it() {
    assert_shown(
        &mut protected(),
        &[
            ("SELECT role, count(*) FROM staff GROUP BY ROLLUP (role)", &["NULL NULL", "analyst 21", "clerk 18"]),
            (
                "SELECT office, count(*), median(id) > 0 FROM staff GROUP BY ROLLUP (office)",
                &["0 20 true", "1 20 true", "NULL 40 true"],
            ),
            // Eight groups of one are enough people together.
            ("SELECT least(id, 9), count(*) FROM staff GROUP BY ROLLUP (least(id, 9))", &["9 32", "NULL 40"]),
            (
                "SELECT office, role, count(*) FROM staff GROUP BY ROLLUP (office, role)",
                &[
                    "0 NULL 20",
                    "0 analyst 11",
                    "0 clerk 9",
                    "1 NULL NULL",
                    "1 analyst 10",
                    "1 clerk 9",
                    "NULL NULL NULL",
                ],
            ),
        ],
    );
    for sets in ["CUBE (office, role)", "GROUPING SETS (office, role)"] {
        assert_refused(&mut protected(), &format!("SELECT count(*) FROM staff GROUP BY {sets}"), "not nested");
    }
}

#[test]
fn what_is_computed_from_a_withheld_cell_tells_nothing_of_it() {
    let head = "sum(pay) FILTER (WHERE role = 'head')";
    let ruler = "generate_series(1000, 99000, 1000) g (x)";
    let cell = format!("(SELECT {head} AS t FROM staff) s");
    let united = "(SELECT pay FROM staff GROUP BY pay HAVING count(*) > 0 UNION ALL SELECT NULL) u";
    let cases: &[(&str, &[&str])] = &[
        (&format!("SELECT count(*) FROM staff HAVING {head} > 5000"), &[]),
        (&format!("SELECT office FROM staff GROUP BY office ORDER BY {head} LIMIT 1"), &[]),
        (&format!("SELECT sum(0 * CASE WHEN t > 5000 THEN 1 END) FROM {cell}"), &["NULL"]),
        (&format!("SELECT sum(0) FILTER (WHERE t > 5000) FROM {cell}"), &["NULL"]),
        (&format!("SELECT sum(0) FROM {cell} WHERE t > 5000"), &["NULL"]),
        ("SELECT role FROM staff GROUP BY role ORDER BY sum(pay) DESC LIMIT 1", &["analyst"]),
        (
            &format!("SELECT role, rank() OVER (ORDER BY total), sum(n) OVER () FROM {ROLES}"),
            &["analyst NULL NULL", "clerk NULL NULL"],
        ),
        (&format!("SELECT sum(total), max(n), count(*) FROM {ROLES}"), &["NULL NULL NULL"]),
        (&format!("SELECT count(*) FROM {ROLES} WHERE total > 5000"), &["NULL"]),
        (&format!("SELECT total > 5000, count(*) FROM {ROLES} GROUP BY 1"), &["true NULL"]),
        (&format!("SELECT role FROM (SELECT role FROM {ROLES} ORDER BY total DESC LIMIT 2) u"), &[]),
        (&format!("SELECT x FROM {ruler} WHERE x < (SELECT {head} FROM staff)"), &[]),
        (&format!("SELECT x FROM {ruler} WHERE NOT x < ANY (SELECT pay FROM staff WHERE id = 1)"), &[]),
        (
            &format!("SELECT x FROM {ruler} WHERE x NOT IN (SELECT pay FROM staff GROUP BY pay HAVING count(*) > 0)"),
            &[],
        ),
        (&format!("SELECT x FROM {ruler} EXCEPT SELECT pay FROM staff"), &[]),
        (&format!("SELECT x FROM {ruler} LEFT JOIN {united} ON pay = x"), &[]),
        (&format!("SELECT x FROM {ruler} WHERE NOT EXISTS (SELECT 1 FROM {united} WHERE pay = x)"), &[]),
        (&format!("SELECT x FROM {ruler} LEFT JOIN staff ON pay = x WHERE pay IS NULL GROUP BY x"), &[]),
        ("SELECT count(*) WHERE 1 NOT IN (SELECT NULL::INTEGER FROM staff WHERE pay > 5000)", &["NULL"]),
        ("SELECT count(*) WHERE NULL::INTEGER > ALL (SELECT id FROM staff WHERE pay > 5000)", &["NULL"]),
        ("SELECT role FROM staff EXCEPT SELECT role FROM staff WHERE pay > 5000", &[]),
        ("SELECT count(*) FROM staff WHERE pay > (SELECT pay FROM staff WHERE id = 1)", &[]),
        ("SELECT sum(pay) FROM (SELECT pay FROM staff ORDER BY pay DESC LIMIT 1) t", &[]),
    ];
    for cents in [100_000, 9_100_000] {
        assert_shown(&mut with_head_paid(cents, Some(&policy())), cases);
    }
}

#[test]
fn what_stands_on_enough_people_has_its_usual_answer() {
    let large = "(SELECT role, sum(pay) AS total FROM staff GROUP BY role HAVING count(*) >= 5) t";
    let mut engine = protected();
    for sql in [
        "SELECT office, median(bonus), percentile_cont(0.25) WITHIN GROUP (ORDER BY bonus) FROM staff GROUP BY office",
        "SELECT avg(pay + coalesce(bonus, 0)), avg(ln(pay)), avg(CAST(pay > 3000 AS INTEGER)) FROM staff",
        "SELECT sum(CASE WHEN office = 1 THEN pay END), mode() WITHIN GROUP (ORDER BY role), stddev(pay) FROM staff",
        "SELECT count(*) FROM staff s WHERE pay < (SELECT avg(pay) FROM staff WHERE office = s.office)",
        "SELECT count(*) FROM staff WHERE office IN (SELECT office FROM staff GROUP BY office HAVING sum(pay) > 99000)",
        "SELECT count(*) FROM members WHERE card < ALL (SELECT pay FROM staff)",
        "SELECT avg((SELECT sum(pay) FROM staff WHERE id = m.id)) FROM members m",
        "SELECT lo, count(*) FROM staff JOIN (VALUES (0, 2500), (2500, 99999)) v (lo, hi) ON pay BETWEEN lo AND hi GROUP BY lo",
        "SELECT card < 20, count(*) FROM (SELECT card FROM members UNION ALL SELECT card FROM buyers) t GROUP BY 1",
        &format!("SELECT office, rank() OVER (ORDER BY total), lag(n) OVER (ORDER BY office) FROM {OFFICES}"),
        &format!("SELECT max(total), count(*) FROM {OFFICES} WHERE total > 0"),
        &format!("SELECT * FROM (SELECT * FROM {OFFICES} ORDER BY total LIMIT 1) u"),
        &format!("SELECT role, rank() OVER (ORDER BY total), total / sum(total) OVER () FROM {large}"),
    ] {
        assert_usual(&mut engine, sql);
    }
}

#[test]
fn no_match_in_a_union_tells_of_each_branch() {
    let mut engine = staff(Some(&(every_use() + &threshold("staff", "id", 5))));
    let matches = "FROM (SELECT id FROM staff UNION ALL SELECT NULL) u WHERE u.id = m.id";
    assert_shown(
        &mut engine,
        &[
            (&format!("SELECT count(*) FROM members m WHERE NOT EXISTS (SELECT 1 {matches})"), &["20"]),
            (&format!("SELECT m.id FROM members m, staff WHERE NOT EXISTS (SELECT 1 {matches}) GROUP BY 1"), &[]),
            (&format!("SELECT m.id FROM members m, staff WHERE (SELECT count(*) {matches}) = 0 GROUP BY 1"), &[]),
        ],
    );
}

#[test]
fn rows_that_a_shown_total_has_filtered_can_be_joined() {
    let mut engine = staff(Some(&(every_use() + &threshold("staff", "id", 5))));
    let joined = "FROM members m LEFT JOIN (SELECT * FROM buyers WHERE card < (SELECT avg(id) FROM staff)) b";
    // The average is 20.5, which leaves the buyers 0 to 17 with the cards 12 to 20.
    let unmatched = format!("SELECT count(*) {joined} ON b.id = m.id WHERE b.id IS NULL");
    let cards = format!("SELECT m.card {joined} ON b.card = m.card WHERE b.id > 9");
    let others = format!("SELECT count(*) FROM members WHERE id NOT IN ({cards})");
    assert_eq!(rows(&mut engine, &unmatched), ["42"]);
    assert_eq!(rows(&mut engine, &others), ["56"]);
}

#[test]
fn a_person_may_be_named_by_several_columns() {
    let threshold = "[[threshold]]\ntable = 'staff'\ndistinct = ['office', 'bonus']\nat_least = 5\n";
    // Each office has four bonuses, and NULL names nobody.
    assert_shown(
        &mut staff(Some(&(every_use() + threshold))),
        &[("SELECT count(*) FROM staff", &["40"]), ("SELECT office, count(*) FROM staff GROUP BY office", &[])],
    );
}

#[test]
fn a_query_whose_people_cannot_be_counted_is_refused() {
    let mut engine = protected();
    for (why, sql) in [
        ("single people", "SELECT role FROM staff"),
        ("single people", "SELECT x FROM (VALUES (1)) v (x) WHERE x IN (SELECT id FROM staff)"),
        ("a window", "SELECT count(*) OVER () FROM staff"),
        ("a window", "SELECT max(next) FROM (SELECT lead(pay) OVER (ORDER BY id) AS next FROM staff) t"),
        ("cannot be counted", "SELECT count(*) FROM members WHERE EXISTS (SELECT 1 FROM staff WHERE pay > card)"),
        ("cannot be counted", "SELECT count(*) FROM members WHERE card + 1 NOT IN (SELECT bonus FROM staff)"),
        (
            "cannot be counted",
            "SELECT count(*) FROM generate_series(1, 9) g (x) WHERE x NOT IN (SELECT pay FROM staff)",
        ),
    ] {
        assert_refused(&mut engine, sql, "staff.id: the threshold of owners north, south cannot hold");
        assert_refused(&mut engine, sql, why);
    }
    assert_refused(
        &mut engine,
        "SET max_join_rows = 9; SELECT max(m.id - b.id) FROM members m JOIN buyers b USING (card)",
        "could fail",
    );
}

#[test]
fn traffic_and_notice_are_the_same_whatever_is_withheld() {
    struct Observed {
        rows: usize,
        bytes_sent: Vec<u64>,
        notes: Vec<String>,
    }
    let observe = |kind: u8| {
        let mut engine = study(Scheme::Rep3, Some(&(study_grants() + &threshold("claims", "patient", 5))));
        let (sender, notes) = std::sync::mpsc::channel();
        engine.on_event(move |event| {
            if let orq_engine::Event::Note(note) = event {
                sender.send(note).unwrap();
            }
        });
        // The two constants take the same gates, and one of these kinds has three patients.
        let answer = engine.run(&format!("SELECT sum(cost) FROM claims WHERE kind = {kind}")).unwrap().remove(0);
        Observed { rows: answer.rows.len(), bytes_sent: answer.stats.bytes_sent, notes: notes.try_iter().collect() }
    };
    let shown = observe(1);
    let withheld = observe(7);
    assert_eq!((shown.rows, withheld.rows), (1, 0));
    assert_eq!((&shown.bytes_sent, &shown.notes), (&withheld.bytes_sent, &withheld.notes));
    assert!(shown.notes[0].contains("a threshold of owners north, south applies"), "{:?}", shown.notes);
}
