//! Window functions, written in row numbers, ranks and aggregates over frames.

use orq_catalog::{DOUBLE_SCALE, SqlError, normalize};
use orq_circuit::Quotient;
use sqlparser::ast::{
    self, BinaryOperator, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};

use super::call_syntax::CallSyntax;
use crate::logical::{
    Aggregate, Bound, Constant, Expr, Frame, Func, Reducer, SortKey, WindowCall, is_aggregate, is_arg_extreme,
    is_window,
};
use crate::sql::functions::aggregate::AggregateCall;
use crate::sql::functions::operators::{arithmetic, comparable};
use crate::sql::functions::unknown::unknown;
use crate::sql::scope::{Binder, missing};
use crate::sql::syntax::unsupported;
use crate::sql::types::{Type, Typed, unify};

/// A bound `OVER` clause.
#[derive(Clone)]
struct OverClause {
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    frame: Frame,
}

impl OverClause {
    /// Returns the same partitions, with the frame of the one row whose `number` is `wanted`.
    fn at_number(&self, number: &Expr, wanted: Expr) -> OverClause {
        let frame = Frame { start: Bound::Value(wanted.clone()), end: Bound::Value(wanted) };
        OverClause { partition: self.partition.clone(), order: vec![SortKey::ascending(number.clone())], frame }
    }
}

impl Binder<'_> {
    pub fn window_call(
        &mut self,
        syntax: &CallSyntax<'_>,
        over: &WindowType,
        skips_nulls: bool,
    ) -> Result<Typed, SqlError> {
        let scope = self.scope();
        if let Some(place) = scope.no_aggregates_in.or(scope.inside_window.then_some("another window function")) {
            return Err(SqlError::new(format!("a window function is not allowed in {place}")));
        }
        scope.inside_window = true;
        let spec = match over {
            WindowType::WindowSpec(spec) => self.inherited(spec, usize::MAX)?,
            WindowType::NamedWindow(name) => self.named_window(name, usize::MAX)?,
        };
        let args = self.exprs(syntax.args.iter().copied())?;
        let filter = self.call_filter(syntax)?;
        let over = self.over(&spec)?;
        self.scope().inside_window = false;

        let name = syntax.name.as_str();
        let may_skip_nulls = matches!(name, "first_value" | "last_value" | "nth_value" | "lag" | "lead");
        if syntax.is_ordered_set() || is_arg_extreme(name) || syntax.distinct || (skips_nulls && !may_skip_nulls) {
            return Err(unsupported(format!("this form of {name} over a window")));
        }
        let user = self.user_aggregate(name);
        if is_aggregate(name) || user.is_some() {
            let mut column = |aggregate| self.framed(&over, aggregate, over.frame.clone());
            return AggregateCall { name, user, args, distinct: false, filter, column: &mut column }.bind();
        }
        if syntax.filter.is_some() {
            return Err(SqlError::new(format!("FILTER needs an aggregate, which {name} is not")));
        }
        self.positional(name, args, &over, skips_nulls)
    }

    fn windowed(&mut self, over: &OverClause, call: WindowCall) -> Expr {
        let Binder { scopes, names, .. } = self;
        scopes.last_mut().map_or(Expr::NULL, |scope| scope.windows.column(&over.partition, &over.order, call, names))
    }

    fn framed(&mut self, over: &OverClause, aggregate: Aggregate, frame: Frame) -> Expr {
        self.windowed(over, WindowCall::Aggregate(aggregate, frame))
    }

    /// Binds a window function that is no aggregate.
    fn positional(
        &mut self,
        name: &str,
        args: Vec<Typed>,
        over: &OverClause,
        skips_nulls: bool,
    ) -> Result<Typed, SqlError> {
        let zero = Expr::integer(0);
        let one = Expr::integer(1);
        let ratio = |a: &Expr, b: &Expr| a.with(Func::Divide { scale: DOUBLE_SCALE, how: Quotient::Rounded }, b);
        Ok(match (name, args.as_slice()) {
            ("row_number", []) => Typed::new(self.windowed(over, WindowCall::RowNumber), Type::BIGINT),
            ("rank", []) => Typed::new(self.windowed(over, WindowCall::Rank), Type::BIGINT),
            ("dense_rank", []) => Typed::new(self.windowed(over, WindowCall::DenseRank), Type::BIGINT),
            ("percent_rank", []) => {
                let others = self.framed(over, Aggregate::count(), Frame::PARTITION).with(Func::Subtract, &one);
                let before = self.windowed(over, WindowCall::Rank).with(Func::Subtract, &one);
                Typed::new(ratio(&before, &others.with(Func::Greatest, &one)), Type::Double)
            }
            ("cume_dist", []) => {
                let through = self.framed(over, Aggregate::count(), Frame::THROUGH_PEERS);
                Typed::new(ratio(&through, &self.framed(over, Aggregate::count(), Frame::PARTITION)), Type::Double)
            }
            ("ntile", [buckets]) => Typed::new(self.tile(over, buckets.whole_constant(name)?)?, Type::INTEGER),
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let distance =
                    rest.first().map_or(Ok(Typed::integer(1)), |rows| rows.clone().expect(Type::INTEGER, name))?;
                let direction = if name == "lag" { Func::Subtract } else { Func::Add };
                let offset = zero.with(direction, &distance.expr);
                let (both, ty) = unify(vec![value.clone(), rest.get(1).cloned().unwrap_or_else(Typed::null)], name)?;
                if skips_nulls {
                    let found = self.value_at(over, &both[0], &offset);
                    let is_missing = Expr::all([found.apply(Func::IsNull), offset.with(Func::Equal, &zero).negated()]);
                    return Ok(Typed::new(Expr::when(is_missing, both[1].clone(), found), ty));
                }
                let at = self.row_at(over, &offset);
                let found = self.in_row(&at, &both[0]);
                if both[1] == Expr::NULL {
                    return Ok(Typed::new(found, ty));
                }
                let exists = self.framed(&at, Aggregate::count(), at.frame.clone()).is_positive();
                let is_missing = Expr::all([exists.negated(), distance.expr.is_present()]);
                Typed::new(Expr::when(is_missing, both[1].clone(), found), ty)
            }
            ("first_value" | "last_value", [value]) => {
                let value = value.clone().resolved()?;
                let reducer = if name == "first_value" { Reducer::First } else { Reducer::Last };
                let counted = if skips_nulls { value.expr.is_present() } else { Expr::TRUE };
                Typed::new(self.at_edge(over, Aggregate::of(reducer, value.expr).filtered(counted)), value.ty)
            }
            ("nth_value", [value, place]) => {
                let value = value.clone().resolved()?;
                let place = positive(place.whole_constant(name)?, name)?;
                // The row that is `place - 1` after the frame's first, if the frame is that long.
                let offset = Expr::integer(place - 1);
                let (shifted, counted) = if skips_nulls {
                    (self.value_at(over, &value.expr, &offset), value.expr.is_present())
                } else {
                    let later = self.row_at(over, &offset);
                    (self.in_row(&later, &value.expr), Expr::TRUE)
                };
                let found = self.at_edge(over, Aggregate::of(Reducer::First, shifted).filtered(counted.clone()));
                let rows = self.framed(over, Aggregate::count().filtered(counted), over.frame.clone());
                let short = rows.with(Func::Less, &Expr::integer(place));
                Typed::new(Expr::when(short, Expr::NULL, found), value.ty)
            }
            _ if is_window(name) => return Err(unknown(name, args.len())),
            _ => return Err(SqlError::new(format!("{name} is neither an aggregate nor a window function"))),
        })
    }

    /// Returns a window whose frame is the one row that is `distance` after the current one.
    fn row_at(&mut self, over: &OverClause, distance: &Expr) -> OverClause {
        match distance.as_integer().map(|rows| i64::try_from(rows).unwrap_or(i64::MAX).max(-i64::MAX)) {
            Some(rows) => {
                OverClause { frame: Frame { start: Bound::Rows(rows), end: Bound::Rows(rows) }, ..over.clone() }
            }
            None => {
                let number = self.windowed(over, WindowCall::RowNumber);
                over.at_number(&number, number.with(Func::Add, distance))
            }
        }
    }

    /// Returns the value that is `offset` values after the current row, where a NULL does not count as one.
    fn value_at(&mut self, over: &OverClause, value: &Expr, offset: &Expr) -> Expr {
        let nearest = |reducer| Aggregate::of(reducer, value.clone()).filtered(value.is_present());
        let up_to = |last| Frame { start: Bound::Unbounded, end: Bound::Rows(last) };
        match offset.as_integer().and_then(|offset| i8::try_from(offset).ok()) {
            Some(0) => value.clone(),
            Some(-1) => self.framed(over, nearest(Reducer::Last), up_to(-1)),
            Some(1) => {
                self.framed(over, nearest(Reducer::First), Frame { start: Bound::Rows(1), end: Bound::Unbounded })
            }
            _ => {
                // The values are numbered, and a NULL has the number of the last value before it.
                let number = self.framed(over, Aggregate::count().filtered(value.is_present()), up_to(0));
                let zero = Expr::integer(0);
                let is_one_back = Expr::all([offset.with(Func::Less, &zero), value.apply(Func::IsNull)]);
                let steps = Expr::when(is_one_back, offset.with(Func::Add, &Expr::integer(1)), offset.clone());
                let found = self.in_row(&over.at_number(&number, number.with(Func::Add, &steps)), value);
                Expr::when(offset.with(Func::Equal, &zero), value.clone(), found)
            }
        }
    }

    /// Returns the value in a frame of at most one row.
    fn in_row(&mut self, over: &OverClause, value: &Expr) -> Expr {
        let reducer = if over.frame.reaches_values() { Reducer::Max } else { Reducer::First };
        self.framed(over, Aggregate::of(reducer, value.clone()), over.frame.clone())
    }

    /// Returns the first or last value in the frame. One whose ends are values is a join, which has no order: there the
    /// row's number is found first.
    fn at_edge(&mut self, over: &OverClause, edge: Aggregate) -> Expr {
        if !over.frame.reaches_values() {
            return self.framed(over, edge, over.frame.clone());
        }
        let number = self.windowed(over, WindowCall::RowNumber);
        let extreme = if edge.reducer == Reducer::First { Reducer::Min } else { Reducer::Max };
        let wanted =
            self.framed(over, Aggregate::of(extreme, number.clone()).filtered(edge.filter), over.frame.clone());
        self.in_row(&over.at_number(&number, wanted), &edge.argument)
    }

    /// Binds `ntile`. The first buckets are one row longer than the rest.
    fn tile(&mut self, over: &OverClause, buckets: i64) -> Result<Expr, SqlError> {
        let buckets = Expr::integer(positive(buckets, "ntile")?);
        let one = Expr::integer(1);
        let divide = |a: &Expr, b: &Expr| a.with(Func::Divide { scale: 0, how: Quotient::Truncated }, b);
        let rows = self.framed(over, Aggregate::count(), Frame::PARTITION);
        let before = self.windowed(over, WindowCall::RowNumber).with(Func::Subtract, &one);
        let short = divide(&rows, &buckets);
        let long_buckets = rows.with(Func::Remainder, &buckets);
        let long = short.with(Func::Add, &one);
        let in_long = before.with(Func::Less, &long_buckets.with(Func::Multiply, &long));
        let bucket =
            Expr::when(in_long, divide(&before, &long), divide(&before.with(Func::Subtract, &long_buckets), &short));
        Ok(bucket.with(Func::Add, &one))
    }

    /// Returns a window of the `WINDOW` clause that is defined before the position `before`.
    fn named_window(&mut self, name: &ast::Ident, before: usize) -> Result<WindowSpec, SqlError> {
        let windows = self.scope().named_windows.clone();
        let Some(index) = windows.iter().take(before).position(|window| normalize(&window.0) == normalize(name)) else {
            return Err(missing("window", &normalize(name), []).at(name.span));
        };
        match &windows[index].1 {
            NamedWindowExpr::NamedWindow(other) => self.named_window(other, index),
            NamedWindowExpr::WindowSpec(spec) => self.inherited(spec, index),
        }
    }

    /// Completes a window with the one that it names, which must be defined before the position `before`.
    fn inherited(&mut self, spec: &WindowSpec, before: usize) -> Result<WindowSpec, SqlError> {
        let Some(name) = &spec.window_name else { return Ok(spec.clone()) };
        let mut base = self.named_window(name, before)?;
        if !spec.partition_by.is_empty() || (!spec.order_by.is_empty() && !base.order_by.is_empty()) {
            return Err(
                SqlError::new(format!("cannot change the partition or order of the window {name}")).at(name.span)
            );
        }
        base.order_by.extend(spec.order_by.iter().cloned());
        base.window_frame = spec.window_frame.clone().or(base.window_frame);
        Ok(base)
    }

    fn over(&mut self, spec: &WindowSpec) -> Result<OverClause, SqlError> {
        let partition = self.exprs(&spec.partition_by)?.into_iter().map(|key| key.expr).collect();
        let (order, types): (Vec<SortKey>, Vec<Type>) = self.ordered_values(&spec.order_by)?.into_iter().unzip();
        let mut over = OverClause { partition, order, frame: Frame::THROUGH_PEERS };
        let Some(frame) = &spec.window_frame else { return Ok(over) };
        let end = frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);

        if side(&frame.start_bound) > side(end).min(1) || side(end) == -2 {
            return Err(SqlError::new("this frame ends before it starts"));
        }
        let mut key_type = types.first().copied();
        if frame.units == WindowFrameUnits::Groups
            && [&frame.start_bound, end].iter().any(|bound| side(bound).abs() == 1)
        {
            over.order = vec![SortKey::ascending(self.windowed(&over, WindowCall::DenseRank))];
            key_type = Some(Type::BIGINT);
        }
        let start = self.frame_bound(&frame.start_bound, frame.units, &mut over.order, key_type)?;
        // An offset from a date is a timestamp, so the frame's start may have widened the key.
        if key_type == Some(Type::Date)
            && let Some(key) = over.order.first()
            && matches!(key.expr.as_call(), Some((Func::Midnight, _)))
        {
            key_type = Some(Type::Timestamp);
        }
        over.frame = Frame { start, end: self.frame_bound(end, frame.units, &mut over.order, key_type)? };
        Ok(over)
    }

    fn frame_bound(
        &mut self,
        bound: &WindowFrameBound,
        units: WindowFrameUnits,
        order: &mut [SortKey],
        key_type: Option<Type>,
    ) -> Result<Bound, SqlError> {
        let (distance, following) = match bound {
            WindowFrameBound::CurrentRow if units == WindowFrameUnits::Rows => return Ok(Bound::Rows(0)),
            WindowFrameBound::CurrentRow => return Ok(Bound::Peers),
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => return Ok(Bound::Unbounded),
            WindowFrameBound::Preceding(Some(distance)) => (self.expr(distance)?, false),
            WindowFrameBound::Following(Some(distance)) => (self.expr(distance)?, true),
        };
        let negative = matches!(&distance.expr, Expr::Constant(Constant::Number(units, _)) if *units < 0.into());
        if negative || !distance.expr.is_constant() || distance.expr == Expr::NULL {
            return Err(SqlError::new("a frame's offset must be a constant that is not negative"));
        }
        if units == WindowFrameUnits::Rows {
            let rows = distance.whole_constant("ROWS")?;
            return Ok(Bound::Rows(if following { rows } else { -rows }));
        }
        let ([key], Some(ty)) = (order, key_type) else {
            return Err(SqlError::new("a frame with a RANGE offset needs exactly one ORDER BY key"));
        };
        let current = Typed::new(key.expr.clone(), ty);
        let distance = distance.resolve(if ty.is_number() { ty } else { Type::INTERVAL })?;
        let op = if following != key.descending { BinaryOperator::Plus } else { BinaryOperator::Minus };
        let (widened, reach) = comparable(current.clone(), arithmetic(&op, current, distance)?)?;
        key.expr = widened;
        Ok(Bound::Value(reach))
    }
}

fn positive(value: i64, name: &str) -> Result<i64, SqlError> {
    if value > 0 { Ok(value) } else { Err(SqlError::new(format!("{name} needs a number above zero"))) }
}

/// Orders the kinds of a frame's ends, from -2 for `UNBOUNDED PRECEDING` to 2 for `UNBOUNDED FOLLOWING`.
fn side(bound: &WindowFrameBound) -> i32 {
    match bound {
        WindowFrameBound::Preceding(None) => -2,
        WindowFrameBound::Preceding(Some(_)) => -1,
        WindowFrameBound::CurrentRow => 0,
        WindowFrameBound::Following(Some(_)) => 1,
        WindowFrameBound::Following(None) => 2,
    }
}
