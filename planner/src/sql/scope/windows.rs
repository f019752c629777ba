//! Gathers the window calls of one `SELECT` into as few window operators as can hold them.

use orq_meter::spend;

use super::relation::defined;
use crate::logical::{Bound, ColumnId, Expr, Names, Plan, SortKey, WindowCall};

/// Window calls, gathered by partition and order.
#[derive(Default)]
pub struct Windows(Vec<Window>);

struct Window {
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    calls: Vec<(ColumnId, WindowCall)>,
}

impl Windows {
    /// Returns the column that holds the call, which is added if it is new.
    pub fn column(&mut self, partition: &[Expr], order: &[SortKey], call: WindowCall, names: &mut Names) -> Expr {
        spend(self.0.iter().map(|window| 20 + 2 * window.calls.len()).sum());
        // A call that reads an earlier call's column must stand above it.
        let reads = |window: &Window| match &call {
            WindowCall::Aggregate(aggregate, frame) => {
                let own = window.calls.iter().map(|(id, _)| *id).collect();
                aggregate.exprs().chain(frame.values()).any(|expr| !expr.avoids(&own))
            }
            _ => false,
        };
        let first = self.0.iter().rposition(reads).map_or(0, |index| index + 1);
        let alike = self.0[first..].iter().position(|window| window.partition == partition && window.order == order);
        let index = match alike {
            Some(index) => first + index,
            None => {
                self.0.push(Window { partition: partition.to_vec(), order: order.to_vec(), calls: Vec::new() });
                self.0.len() - 1
            }
        };
        let name = match &call {
            WindowCall::RowNumber => "row_number".to_owned(),
            WindowCall::Rank => "rank".to_owned(),
            WindowCall::DenseRank => "dense_rank".to_owned(),
            WindowCall::Aggregate(aggregate, _) => names.describe_aggregate(aggregate),
        };
        defined(&mut self.0[index].calls, call, || names.fresh(name))
    }

    /// Has the calls that ask for no order, but depend on one, take the rows in the order in which they come.
    pub fn inherit(&mut self, order: &[SortKey]) {
        for mut window in std::mem::take(&mut self.0) {
            if !window.order.is_empty() || order.is_empty() {
                self.0.push(window);
                continue;
            }
            let mut calls = Vec::from_iter(window.calls.extract_if(.., |(_, call)| call.depends_on_ties()));
            for (_, call) in &mut calls {
                if let WindowCall::Aggregate(_, frame) = call {
                    // With no order of their own, all rows are peers.
                    for end in [&mut frame.start, &mut frame.end].into_iter().filter(|end| **end == Bound::Peers) {
                        *end = Bound::Unbounded;
                    }
                }
            }
            let ordered = Window { partition: window.partition.clone(), order: order.to_vec(), calls };
            self.0.extend([window, ordered].into_iter().filter(|window| !window.calls.is_empty()));
        }
    }

    /// Stacks the windows on `plan`, each partitioned by `outer` first, with `change` applied to their expressions.
    pub fn attach(&self, mut plan: Plan, outer: &[Expr], change: &mut dyn FnMut(&Expr) -> Expr) -> Plan {
        for window in &self.0 {
            let partition = [outer, &window.partition].concat();
            plan = plan.window(partition, window.order.clone(), window.calls.clone()).map_exprs(change);
        }
        plan
    }
}
