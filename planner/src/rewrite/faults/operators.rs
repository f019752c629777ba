//! Carries faults through the operators of a plan, and raises those that reach its result.

use std::collections::BTreeMap;

use orq_catalog::SqlError;

use super::expressions::{FaultTracker, Position, Tracked};
use super::fault::{Fault, Faults, add_all, raised, raising};
use crate::logical::{Aggregate, Aggregates, ColumnId, Expr, Frame, Func, Plan, Query, WindowCall};

/// Rewrites the query so that no step in it can fail, and raises the faults that reach its result.
pub fn apply(query: &mut Query) -> Result<(), SqlError> {
    let mut is_fallible = false;
    query.change_exprs(&mut |expr| {
        is_fallible |= expr.has_fallible_step();
        expr.clone()
    });
    if !is_fallible {
        return Ok(());
    }
    let mut tracker = FaultTracker { names: &mut query.names };
    let mut faults = tracker.plan(&mut query.plan)?;
    for key in &mut query.selection.order {
        let of_key = tracker.value(&mut key.expr, &faults)?;
        add_all(&mut faults.rows, of_key);
    }
    for output in &mut query.outputs {
        let of_output = tracker.value(&mut output.expr, &faults)?;
        if query.selection.drops_rows() {
            output.expr = raising(&of_output, output.expr.clone());
        } else {
            add_all(&mut faults.rows, of_output);
        }
    }
    query.plan = raised(std::mem::take(&mut query.plan), &faults.rows);
    Ok(())
}

/// Makes each output, which is a condition on one table's row, false where one of its steps fails.
pub fn fail_conditions(query: &mut Query) -> Result<(), SqlError> {
    let mut tracker = FaultTracker { names: &mut query.names };
    for output in &mut query.outputs {
        for fault in tracker.value(&mut output.expr, &Faults::default())? {
            output.expr = Expr::when(fault.happened, Expr::FALSE, output.expr.clone());
        }
    }
    Ok(())
}

impl FaultTracker<'_> {
    /// Takes the steps that can fail out of the plan, and gives the faults that are left to its reader.
    pub(super) fn plan(&mut self, plan: &mut Plan) -> Result<Faults, SqlError> {
        match plan {
            // The policy pass has refused every step that can fail below one of its own.
            Plan::Scan { .. } | Plan::Values { .. } | Plan::Privacy { .. } => Ok(Faults::default()),
            Plan::Filter { input, conditions } => {
                let mut faults = self.plan(input)?;
                for condition in conditions {
                    let tracked = self.track(condition, Position::Condition, &faults)?;
                    *condition = tracked.or_failed();
                    add_all(&mut faults.rows, tracked.faults);
                }
                Ok(faults)
            }
            Plan::Extend { input, columns } => {
                let mut faults = self.plan(input)?;
                for (id, expr) in columns {
                    let own = self.value(expr, &faults)?;
                    faults.columns.insert(*id, own);
                }
                Ok(faults)
            }
            Plan::Join { .. } | Plan::GroupJoin { .. } => self.join(plan),
            Plan::Aggregate { input, keys, aggregates } => {
                let below = self.plan(input)?;
                self.grouping(keys, aggregates, &below)
            }
            Plan::Window { .. } => self.window(plan),
            Plan::Limit { input, selection } => {
                // Such a fault may decide which other rows are kept, so it cannot wait.
                let mut faults = self.plan(input)?;
                let mut deciding = std::mem::take(&mut faults.rows);
                for key in &mut selection.order {
                    add_all(&mut deciding, self.value(&mut key.expr, &faults)?);
                }
                **input = raised(std::mem::take(input), &deciding);
                Ok(faults)
            }
            Plan::Union { columns, inputs } => self.union(columns, inputs),
        }
    }

    /// Makes the expression one that cannot fail, and returns its faults.
    fn value(&mut self, expr: &mut Expr, faults: &Faults) -> Result<Vec<Fault>, SqlError> {
        let Tracked { value, faults } = self.track(expr, Position::Value, faults)?;
        *expr = value;
        Ok(faults)
    }

    /// Returns the faults of the rows that the aggregate reads.
    fn arguments(&mut self, aggregate: &mut Aggregate, faults: &Faults) -> Result<Vec<Fault>, SqlError> {
        let filter = self.track(&aggregate.filter, Position::Condition, faults)?;
        let mut all = filter.faults.clone();
        for expr in [&mut aggregate.argument].into_iter().chain(&mut aggregate.distinct) {
            let own = self.value(expr, faults)?.into_iter().filter(|fault| !filter.faults.contains(fault));
            add_all(&mut all, own.map(|fault| fault.only_if(&filter.value)));
        }
        aggregate.filter = filter.value;
        Ok(all)
    }

    /// Returns the faults of a group in which any row has these. Their counts are added to the aggregates.
    pub(super) fn counted(&mut self, faults: &[Fault], counts: &mut Aggregates) -> Vec<Fault> {
        let mut counted = Vec::new();
        for fault in faults {
            let count = Aggregate::count().filtered(fault.happened.clone());
            let id = match counts.iter().find(|(_, known)| *known == count) {
                Some((id, _)) => *id,
                None => {
                    let id = self.names.fresh("faults");
                    counts.push((id, count));
                    id
                }
            };
            counted.push(Fault { error: fault.error, happened: Expr::from(id).is_positive() });
        }
        counted
    }

    /// Gives the aggregates' columns their faults. Those in `shared` spoil them all, and are already of the groups.
    pub(super) fn aggregates(
        &mut self,
        aggregates: &mut Aggregates,
        below: &Faults,
        shared: &[Fault],
        counts: &mut Aggregates,
    ) -> Result<BTreeMap<ColumnId, Vec<Fault>>, SqlError> {
        let mut columns = BTreeMap::new();
        for (id, aggregate) in aggregates {
            let own = self.arguments(aggregate, below)?;
            let mut all = shared.to_vec();
            add_all(&mut all, self.counted(&own, counts));
            columns.insert(*id, all);
        }
        Ok(columns)
    }

    fn grouping(
        &mut self,
        keys: &mut [(ColumnId, Expr)],
        aggregates: &mut Aggregates,
        below: &Faults,
    ) -> Result<Faults, SqlError> {
        let mut counts = Vec::new();
        let mut faults = Faults { rows: self.counted(&below.rows, &mut counts), ..Faults::default() };
        for (id, key) in keys {
            let of_rows = self.value(key, below)?;
            let of_groups = self.counted(&of_rows, &mut counts);
            add_all(&mut faults.rows, of_groups.clone());
            faults.columns.insert(*id, of_groups);
        }
        let columns = self.aggregates(aggregates, below, &faults.rows, &mut counts)?;
        faults.columns.extend(columns);
        aggregates.extend(counts);
        Ok(faults)
    }

    /// A fault in one row spoils the calls in all rows of its partition.
    fn window(&mut self, plan: &mut Plan) -> Result<Faults, SqlError> {
        let Plan::Window { input, partition, order, calls } = plan else { return Ok(Faults::default()) };
        let mut faults = self.plan(input)?;
        let mut shared = faults.rows.clone();
        for key in partition.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr)) {
            add_all(&mut shared, self.value(key, &faults)?);
        }
        let mut counts = Vec::new();
        for (id, call) in calls.iter_mut() {
            let mut own = shared.clone();
            if let WindowCall::Aggregate(aggregate, frame) = call {
                add_all(&mut own, self.arguments(aggregate, &faults)?);
                for end in frame.values_mut() {
                    add_all(&mut own, self.value(end, &faults)?);
                }
            }
            faults.columns.insert(*id, self.counted(&own, &mut counts));
        }
        calls.extend(counts.into_iter().map(|(id, count)| (id, WindowCall::Aggregate(count, Frame::PARTITION))));
        Ok(faults)
    }

    /// Each error that a column or the rows can have gets a further column.
    fn union(&mut self, columns: &mut Vec<ColumnId>, inputs: &mut [(Plan, Vec<Expr>)]) -> Result<Faults, SqlError> {
        let branches = inputs.len();
        // The keys are a column, or none for the rows, and an error. Each has its condition in every branch.
        let mut flags: BTreeMap<(Option<ColumnId>, usize), Vec<Expr>> = BTreeMap::new();
        for (branch, (input, exprs)) in inputs.iter_mut().enumerate() {
            let below = self.plan(input)?;
            let mut all = Vec::from_iter(below.rows.iter().map(|fault| (None, fault.clone())));
            for (id, expr) in columns.iter().zip(exprs) {
                all.extend(self.value(expr, &below)?.into_iter().map(|fault| (Some(*id), fault)));
            }
            for (column, fault) in all {
                let by_branch = flags.entry((column, fault.error)).or_insert_with(|| vec![Expr::FALSE; branches]);
                by_branch[branch] = by_branch[branch].with(Func::Or, &fault.happened);
            }
        }
        let mut faults = Faults::default();
        for ((column, error), by_branch) in flags {
            let id = self.names.fresh("fault");
            columns.push(id);
            for ((_, exprs), flag) in inputs.iter_mut().zip(by_branch) {
                exprs.push(flag);
            }
            let list = match column {
                Some(column) => faults.columns.entry(column).or_default(),
                None => &mut faults.rows,
            };
            list.push(Fault { error, happened: id.into() });
        }
        Ok(faults)
    }
}
