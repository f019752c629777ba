//! Golden tests of how the binder writes SQL out in the operators of the logical plan.

pub mod golden;

#[test]
fn bound_plans_are_the_recorded_ones() {
    golden::check_folder("sql/tests", None);
}
