//! Golden tests of the policy pass: the uses that it finds, the thresholds that it adds, and its refusals.

use crate::sql::tests::golden;

#[test]
fn governed_plans_are_the_recorded_ones() {
    golden::check_folder("policy/tests", Some(include_str!("policy.toml")));
}
