//! Drops repeats by numbering rows and counting only the first of each kind.

use std::cell::RefCell;

use crate::logical::{ColumnId, Expr, Func, Names, Plan, SortKey, WindowCall};

/// Numbers the plan's rows. Of those where `rows` is true, the result is true on the first in each partition. It is
/// true, too, where an outer join has no row of the plan.
pub(super) fn is_first(
    plan: &mut Plan,
    names: &RefCell<Names>,
    mut partition: Vec<Expr>,
    rows: &Expr,
    order: &[Expr],
) -> Expr {
    partition.push(rows.apply(Func::IsTrue));
    partition.retain(|key| !key.is_constant());
    let order = order.iter().filter(|key| !partition.contains(key));
    let order: Vec<SortKey> = order.cloned().map(SortKey::ascending).collect();
    let number = match numbered(plan, &partition, &order) {
        Some(number) => number,
        None => {
            let number = names.borrow_mut().fresh("row_number");
            *plan = std::mem::take(plan).window(partition, order, vec![(number, WindowCall::RowNumber)]);
            number
        }
    };
    Expr::integer(1).with(Func::Less, &number.into()).is_not_true()
}

/// Returns the column that numbers the rows in this way already.
fn numbered(plan: &Plan, wanted_partition: &[Expr], wanted_order: &[SortKey]) -> Option<ColumnId> {
    let Plan::Window { input, partition, order, calls } = plan else { return None };
    match calls[..] {
        [(number, WindowCall::RowNumber)] if partition == wanted_partition && order == wanted_order => Some(number),
        _ => numbered(input, wanted_partition, wanted_order),
    }
}
