//! A frame whose ends are values is a band join of the rows with themselves.

use num_bigint::BigInt;
use orq_catalog::SqlError;

use crate::logical::{Aggregate, Bound, ColumnId, Expr, Frame, Func, SortKey};
use crate::operators::join::group_join;
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::value::Column;

pub fn over_value_range(
    cx: &mut Lowering<'_>,
    input: &Relation,
    partition: &[ColumnId],
    key: &SortKey,
    aggregate: &Aggregate,
    frame: &Frame,
) -> Result<Column, SqlError> {
    let ends = [&frame.start, &frame.end].map(|bound| match bound {
        Bound::Unbounded => None,
        Bound::Value(value) => Some(value.clone()),
        _ => Some(key.expr.clone()),
    });
    // NULL keys are peers of each other, at a value that no offset reaches.
    let reached: Vec<Expr> = ends.iter().flatten().chain([&key.expr]).cloned().collect();
    let reached = cx.evaluator.evaluate_all(input, &reached)?;
    let widest = reached.iter().map(|column| column.number(cx.graph).ring_bits()).max().unwrap_or(0);
    let far: BigInt = BigInt::from(1) << widest;
    let null_value = Expr::integer(if key.nulls_first == key.descending { far } else { -far });
    let without_null = |value: &Expr| value.with(Func::Coalesce, &null_value);

    let names = &mut cx.evaluator.names;
    let mut others = Relation { valid: input.valid, bound: input.bound, ..Relation::new(names, input.rows) };
    let mut renamed = Vec::new();
    for (&id, column) in &input.columns {
        let copy = names.holding(&id.into());
        renamed.push((id, Expr::from(copy)));
        others.add(copy, column.clone());
    }
    let their_key = without_null(&key.expr).substitute(&renamed);
    let mut on = Vec::new();
    for &id in partition {
        let ours = Expr::from(id);
        on.push(ours.with(Func::Same, &ours.substitute(&renamed)));
    }
    for (end, is_low) in ends.iter().zip([!key.descending, key.descending]) {
        let Some(end) = end else { continue };
        let end = without_null(end);
        let is_outside = if is_low { their_key.with(Func::Less, &end) } else { end.with(Func::Less, &their_key) };
        on.push(is_outside.negated());
    }
    let result = names.aggregating(aggregate);
    let over_others = aggregate.map(&mut |expr| expr.substitute(&renamed));
    let joined = group_join(cx, input.clone(), others, &on, &[(result, over_others)])?;
    Ok(joined.columns[&result].clone())
}
