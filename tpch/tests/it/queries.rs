//! Tests that the queries' templates are filled in.

use orq_tpch::{QUERIES, query};

fn one_line(number: usize, scale: f64) -> String {
    query(number, scale).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn each_query_is_one_statement_with_no_parameter_left() {
    for number in QUERIES {
        let sql = query(number, 1.0);
        assert!(sql.starts_with("select") || sql.starts_with("with"), "{sql}");
        assert!(!sql.contains([':', ';']), "{sql}");
    }
}

#[test]
fn the_tenth_parameter_is_not_taken_for_the_first() {
    assert!(query(16, 1.0).contains("p_size in (49, 14, 23, 45, 19, 3, 36, 9)"));
}

#[test]
fn five_queries_have_row_limits() {
    let limit = |number| Some((number, query(number, 1.0).split_once("\nlimit ")?.1.parse().unwrap()));
    assert_eq!(QUERIES.filter_map(limit).collect::<Vec<_>>(), [(2, 100), (3, 10), (10, 20), (18, 100), (21, 100)]);
}

#[test]
fn a_view_becomes_a_with() {
    let sql = one_line(15, 1.0);
    assert!(sql.starts_with("with revenue0 (supplier_no, total_revenue) as ( select l_suppkey,"), "{sql}");
    assert!(sql.contains("group by l_suppkey ) select s_suppkey,"), "{sql}");
    assert!(sql.ends_with("from revenue0 ) order by s_suppkey"), "{sql}");
}

#[test]
fn the_share_of_stock_shrinks_with_the_scale() {
    for (scale, fraction) in [(0.01, "0.01"), (1.0, "0.0001"), (3.0, "0.000033333333"), (100_000.0, "0.000000001")] {
        assert!(one_line(11, scale).contains(&format!(") * {fraction} from")), "{scale}");
    }
}
