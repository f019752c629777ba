//! Bounds on what TPC-H is predicted to cost under protocols other than `rep3`.

use orq_engine::Scheme;

use super::explain;
use crate::support::options;

const SCALE: f64 = 0.01;

fn bytes(scheme: Scheme, number: usize) -> f64 {
    let sizes = orq_tpch::row_counts(SCALE).map(|(table, rows)| (table, rows as usize));
    explain(&orq_tpch::schema(SCALE, true), &sizes, options(scheme), &orq_tpch::query(number, SCALE)).bytes()
}

#[test]
fn catching_a_cheat_less_than_doubles_the_bytes() {
    for number in [1, 3, 6, 13, 19, 22] {
        let [three, four] = [Scheme::Rep3, Scheme::Rep4].map(|scheme| bytes(scheme, number));
        assert!(four < 2.0 * three, "query {number} takes {three} and {four} bytes");
    }
}

#[test]
fn two_parties_join_within_their_budget() {
    let bytes = bytes(Scheme::Two, 3);
    assert!(bytes < 70e6, "{bytes}");
}

/// Between two parties an inner product takes an oblivious transfer for each bit of each row, over 200 MB here.
#[test]
fn two_parties_sum_their_groups_by_selecting() {
    let bytes = bytes(Scheme::Two, 1);
    assert!(bytes < 60e6, "{bytes}");
}
