//! Window functions: sort, scan within each partition, and move the results back.

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph, Int, Num};
use orq_cost::{Keep, Pattern, Route, Ties};

use super::partial::Partial;
use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{Aggregate, Bound, ColumnId, Expr, Frame, Func, SortKey, WindowCall};
use crate::value::{Column, Data, Movement, Number};

/// Sorted rows cut into runs, read in one direction.
#[derive(Clone, Copy)]
struct Runs<'a> {
    graph: &'a Graph,
    starts: Bit,
    rows: usize,
}

impl Runs<'_> {
    fn running_count(self, counted: Bit) -> Num {
        Partial::of_sum(self.graph.bits_to_arithmetic(&[counted])).scanned(self.graph, self.starts, self.rows).sum
    }

    /// Each row takes the partial of the row `by` before it in its run.
    fn shifted(self, partial: &Partial, by: usize) -> Partial {
        let graph = self.graph;
        let reaches = match by {
            0 => return partial.clone(),
            1 => graph.not(self.starts),
            _ => Int::constant(by)
                .less(graph, &Int::from_num(graph, self.running_count(Bit::ONE), &1.into(), &self.rows.into())),
        };
        partial.delayed(graph, by, self.rows).masked(graph, reaches)
    }

    /// The aggregate of the `length` rows that end at each row, by doubling.
    fn trailing(self, partial: &Partial, length: usize) -> Partial {
        match length {
            1 => partial.clone(),
            _ if length >= self.rows => partial.scanned(self.graph, self.starts, self.rows),
            _ if length % 2 == 1 => self.shifted(&self.trailing(partial, length - 1), 1).then(self.graph, partial),
            _ => {
                let half = self.trailing(partial, length / 2);
                self.shifted(&half, length / 2).then(self.graph, &half)
            }
        }
    }

    /// The aggregate of the rows from `farthest` to `nearest` before each row.
    fn behind(self, partial: &Partial, farthest: i64, nearest: i64) -> Partial {
        if farthest < nearest || nearest as u64 >= self.rows as u64 {
            return partial.folded(self.graph, 0, 0);
        }
        self.shifted(&self.trailing(partial, (farthest - nearest).saturating_add(1) as usize), nearest as usize)
    }
}

impl Lowering<'_> {
    pub(super) fn window(
        &mut self,
        mut input: Relation,
        partition: &[Expr],
        order: &[SortKey],
        calls: &[(ColumnId, WindowCall)],
    ) -> Result<Relation> {
        let graph = self.graph;
        let rows = input.rows;
        if rows == 0 {
            for (id, _) in calls.iter() {
                input.add(*id, Column::NULL);
            }
            return Ok(input);
        }
        let keys = self.columns_for(&mut input, partition)?;
        let (order_word, order_keys) = self.order_word(&mut input, &keys, order)?;
        let group_word = self.group_word(&input, &keys);
        let word = [&order_word[..], &group_word].concat();
        // Ties must not show the order of the owners' files.
        let may_tie = !input.is_unique(&[&keys[..], &order_keys].concat(), &[]);
        let sort = if may_tie && calls.iter().any(|(_, call)| call.depends_on_ties()) {
            self.sort(&word, rows, rows, Ties::Random)?
        } else {
            self.gathering_sort(&word, rows)?
        };
        let along = |route| Movement::Route(sort, route, Keep::all(rows));
        let partitions = Runs { graph, starts: self.run_starts(sort, &group_word, rows), rows };
        let peers =
            Runs { starts: graph.or(partitions.starts, self.run_starts(sort, &order_word, rows)), ..partitions };
        let most = input.most_alike(&keys, &[]).max(1);
        let place = |num: Num| {
            let number = Number::from_num(graph, graph.backward(sort, num), (BigInt::from(1), most.into()), 0);
            Column::new(Data::Number(number), Bit::ZERO)
        };
        for (id, call) in calls {
            let column = match call {
                WindowCall::RowNumber => {
                    input.facts.add_key([&keys[..], &[*id]].concat(), Vec::new());
                    place(partitions.running_count(Bit::ONE))
                }
                WindowCall::Rank => {
                    let before = graph.subtract(partitions.running_count(Bit::ONE), peers.running_count(Bit::ONE));
                    place(graph.shift(before, &BigInt::from(1)))
                }
                WindowCall::DenseRank => place(partitions.running_count(peers.starts)),
                WindowCall::Aggregate(aggregate, frame) if frame.reaches_values() => {
                    self.over_value_range(&input, &keys, &order[0], aggregate, frame)?
                }
                WindowCall::Aggregate(aggregate, Frame { start, end }) => {
                    let reduction = self.reduction(&input, aggregate)?;
                    let own = reduction.start(graph, Bit::ONE).moved(graph, along(Route::Forward));
                    let runs = |bound: &Bound| if *bound == Bound::Peers { peers } else { partitions };
                    let offset = |bound: &Bound, far: i64| if let Bound::Rows(offset) = bound { *offset } else { far };
                    let first = offset(start, -i64::MAX);
                    let last = offset(end, i64::MAX);
                    let past = runs(start).behind(&own, -first, (-last).max(0));
                    let backwards = Runs {
                        starts: graph.take(self.run_ends(runs(end).starts, rows), Pattern::Reverse),
                        ..partitions
                    };
                    let future = backwards.behind(&own.reversed(graph), last, first.max(1)).reversed(graph);
                    let framed = past.then(graph, &future).moved(graph, along(Route::Backward));
                    let length = usize::try_from(last.saturating_sub(first).saturating_add(1)).unwrap_or(0);
                    self.finished(&reduction, &framed, most.min(length), None)?
                }
            };
            input.add(*id, column);
        }
        Ok(input)
    }

    /// A frame whose ends are values: a band join of the rows with themselves.
    fn over_value_range(
        &mut self,
        input: &Relation,
        partition: &[ColumnId],
        key: &SortKey,
        aggregate: &Aggregate,
        frame: &Frame,
    ) -> Result<Column> {
        let ends = [&frame.start, &frame.end].map(|bound| match bound {
            Bound::Unbounded => None,
            Bound::Value(value) => Some(value.clone()),
            _ => Some(key.expr.clone()),
        });
        // NULL keys are peers of each other, at a value that no offset reaches.
        let reached: Vec<Expr> = ends.iter().flatten().chain([&key.expr]).cloned().collect();
        let reach = |column: &Column| column.number(self.graph).ring_bits();
        let far: BigInt = BigInt::from(1) << self.evaluate_all(input, &reached)?.iter().map(reach).max().unwrap_or(0);
        let or_far = |value: &Expr| {
            value.with(
                Func::Coalesce,
                &Expr::integer(if key.nulls_first == key.descending { far.clone() } else { -&far }),
            )
        };

        let mut others = Relation { valid: input.valid, bound: input.bound, ..self.relation(input.rows) };
        let mut renamed = Vec::new();
        for (&id, column) in &input.columns {
            let copy = self.names.holding(&id.into());
            renamed.push((id, Expr::from(copy)));
            others.add(copy, column.clone());
        }
        let theirs = or_far(&key.expr).substitute(&renamed);
        let mut on: Vec<Expr> =
            partition.iter().map(|&id| Expr::from(id).with(Func::Same, &Expr::from(id).substitute(&renamed))).collect();
        for (end, is_low) in ends.iter().zip([!key.descending, key.descending]) {
            on.extend(end.iter().map(or_far).map(|end| {
                if is_low { theirs.with(Func::Less, &end) } else { end.with(Func::Less, &theirs) }.negated()
            }));
        }
        let result = self.names.aggregating(aggregate);
        let joined = self.group_join(
            input.clone(),
            others,
            &on,
            &[(result, aggregate.map(&mut |expr| expr.substitute(&renamed)))],
        )?;
        Ok(joined.columns[&result].clone())
    }
}
