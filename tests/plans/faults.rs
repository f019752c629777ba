//! Tests of what it costs that a step can fail at run time.

use super::{SCHEMA, SIZES, explain, rep3};

fn bytes(sql: &str) -> f64 {
    explain(SCHEMA, &SIZES, rep3(), sql).bytes()
}

#[test]
fn a_cast_that_cannot_fail_costs_nothing() {
    let cast = "SELECT sum(CAST(day AS SMALLINT) * CAST(least(greatest(price, 0), 99) AS DECIMAL(2))) FROM sales";
    assert_eq!(bytes(cast), bytes("SELECT sum(day * least(greatest(price, 0), 99)) FROM sales"));
}

/// All pairs of these tables would be refused.
#[test]
fn a_cast_that_can_fail_leaves_a_join_its_method() {
    for sql in [
        "SELECT count(*) FROM sales JOIN people ON CAST(price AS SMALLINT) = id",
        "SELECT count(*) FROM people LEFT JOIN cards ON person = CAST(town AS SMALLINT)",
        "SELECT count(*) FROM people WHERE id IN (SELECT CAST(price AS SMALLINT) FROM sales)",
        "SELECT sum(CAST(price AS SMALLINT)) FROM sales JOIN visits ON buyer = visitor WHERE CAST(visitor AS SMALLINT) > 5",
        "SELECT count(*) FROM sales JOIN visits v ON buyer = visitor AND CAST(price AS SMALLINT) BETWEEN v.day AND v.day + 7",
    ] {
        let times = bytes(sql) / bytes(&sql.replace("CAST", "TRY_CAST"));
        assert!(times < 2.5, "{times} times the bytes in {sql}");
    }
}
