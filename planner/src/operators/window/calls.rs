//! The window operator, which computes all calls that share a partition and an order from one sort.

use num_bigint::BigInt;
use orq_catalog::SqlError;
use orq_circuit::{Bit, Num, Permutation};
use orq_cost::{Keep, Route, Ties};

use super::segments::Segments;
use super::value_range::over_value_range;
use crate::logical::{Aggregate, Bound, ColumnId, ColumnSet, Expr, Frame, SortKey, WindowCall};
use crate::operators::lowering::Lowering;
use crate::operators::recorder::describe_columns;
use crate::operators::reduce::Reduction;
use crate::operators::relation::{Relation, ids_of};
use crate::operators::scalar::Evaluator;
use crate::operators::sort::{order_word, ranked_group_word, ranked_order_word, run_starts};
use crate::physical::OperatorKind;
use crate::value::{Column, Data, Movement, Number};

pub fn window_operator(
    cx: &mut Lowering<'_>,
    mut input: Relation,
    partition: &[Expr],
    order: &[SortKey],
    calls: &[(ColumnId, WindowCall)],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    cx.recorder.begin(OperatorKind::Window { calls: describe_columns(&cx.evaluator.names, calls) }, &[&input]);
    if input.rows == 0 {
        for id in ids_of(calls) {
            input.add(id, Column::NULL);
        }
        return Ok(cx.recorder.end(input.keeping(wanted)));
    }
    let graph = cx.graph;
    let keys = cx.evaluator.columns_for(&mut input, partition)?;
    let depends_on_ties = calls.iter().any(|(_, call)| call.depends_on_ties());
    let sorted = SortedWindow::new(cx, &mut input, &keys, order, depends_on_ties)?;
    let SortedWindow { partitions, peers, .. } = sorted;
    for (id, call) in calls {
        let column = match call {
            WindowCall::RowNumber => {
                input.dependencies.add_key([&keys[..], &[*id]].concat(), Vec::new());
                sorted.position_column(partitions.running_count(Bit::ONE))
            }
            WindowCall::Rank => {
                let before = graph.subtract(partitions.running_count(Bit::ONE), peers.running_count(Bit::ONE));
                sorted.position_column(graph.shift(before, &BigInt::from(1)))
            }
            WindowCall::DenseRank => sorted.position_column(partitions.running_count(peers.starts)),
            WindowCall::Aggregate(aggregate, frame) if frame.reaches_values() => {
                over_value_range(cx, &input, &keys, &order[0], aggregate, frame)?
            }
            WindowCall::Aggregate(aggregate, frame) => {
                sorted.over_frame(&mut cx.evaluator, &input, aggregate, frame)?
            }
        };
        if matches!(call, WindowCall::Rank | WindowCall::DenseRank) {
            // Rows of a partition have the same rank just where they tie, so a rank over a key is a key.
            input.dependencies.add([&keys[..], &[*id]].concat(), sorted.order_keys.iter().copied());
        }
        input.add(*id, column);
    }
    Ok(cx.recorder.end(input.keeping(wanted)))
}

/// The rows in the order of a window.
struct SortedWindow<'a> {
    order: Permutation,
    partitions: Segments<'a>,
    /// Peers are the rows of one partition that tie in the order.
    peers: Segments<'a>,
    largest_partition: usize,
    /// The columns that hold the keys of the order.
    order_keys: Vec<ColumnId>,
}

impl<'a> SortedWindow<'a> {
    fn new(
        cx: &mut Lowering<'a>,
        input: &mut Relation,
        keys: &[ColumnId],
        order: &[SortKey],
        depends_on_ties: bool,
    ) -> Result<SortedWindow<'a>, SqlError> {
        let graph = cx.graph;
        let rows = input.rows;
        let within = order_word(&mut cx.evaluator, input, keys, order)?;
        let peer_word = ranked_order_word(&mut cx.sorter, input, &within, rows)?;
        let partition_word = ranked_group_word(&mut cx.sorter, input, keys)?;
        let word = [&peer_word[..], &partition_word].concat();
        // Ties must not show the order of the owners' files.
        let may_tie = !input.is_unique(&[keys, &within.columns].concat(), &[]);
        let order = if may_tie && depends_on_ties {
            cx.sorter.sort(&word, rows, rows, Ties::Random)?
        } else {
            cx.sorter.gather(&word, rows)?
        };
        let partition_starts = run_starts(graph, order, &partition_word, rows);
        let peer_starts = graph.or(partition_starts, run_starts(graph, order, &peer_word, rows));
        Ok(SortedWindow {
            order,
            partitions: Segments { graph, starts: partition_starts, rows },
            peers: Segments { graph, starts: peer_starts, rows },
            largest_partition: input.most_alike(keys, &[]).max(1),
            order_keys: within.columns,
        })
    }

    /// The column of positions within the partitions, which are given in sorted order and count from one.
    fn position_column(&self, positions: Num) -> Column {
        let graph = self.partitions.graph;
        let range = (BigInt::from(1), self.largest_partition.into());
        let number = Number::from_num(graph, graph.backward(self.order, positions), range, 0);
        Column::new(Data::Number(number), Bit::ZERO)
    }

    /// An aggregate over a frame whose ends are counted in rows, or are those of the peers or the partition.
    fn over_frame(
        &self,
        evaluator: &mut Evaluator<'_>,
        input: &Relation,
        aggregate: &Aggregate,
        frame: &Frame,
    ) -> Result<Column, SqlError> {
        let graph = evaluator.graph;
        let along = |route| Movement::Route(self.order, route, Keep::all(input.rows));
        let segments = |end: &Bound| if *end == Bound::Peers { self.peers } else { self.partitions };
        let first = if let Bound::Rows(offset) = frame.start { offset } else { -i64::MAX };
        let last = if let Bound::Rows(offset) = frame.end { offset } else { i64::MAX };

        let reduction = Reduction::new(evaluator, input, aggregate)?;
        let terms = reduction.start(graph, Bit::ONE).moved(graph, along(Route::Forward));
        // The frame is the rows up to the current one, and then those after it, which precede it when reversed.
        let past = segments(&frame.start).preceding(&terms, -first, (-last).max(0));
        let backwards = segments(&frame.end).reversed();
        let future = backwards.preceding(&terms.reversed(graph), last, first.max(1)).reversed(graph);
        let framed = past.followed_by(graph, &future).moved(graph, along(Route::Backward));
        let length = usize::try_from(last.saturating_sub(first).saturating_add(1)).unwrap_or(0);
        reduction.finish(evaluator, &framed, self.largest_partition.min(length), None)
    }
}
