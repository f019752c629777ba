//! Window functions, written in row numbers, ranks and aggregates over frames.

use orq_catalog::{DOUBLE_SCALE, SqlError, normalize};
use orq_circuit::Quotient;
use sqlparser::ast::{
    self, BinaryOperator, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};

use super::call_syntax::Parts;
use crate::logical::{
    Aggregate, Bound, Constant, Expr, Frame, Func, Reducer, SortKey, WindowCall, is_aggregate, is_window,
};
use crate::sql::functions::aggregate::Call;
use crate::sql::functions::operators::{arithmetic, comparable};
use crate::sql::functions::unknown::unknown;
use crate::sql::scope::{Binder, missing};
use crate::sql::syntax::unsupported;
use crate::sql::types::{Type, Typed, unify};

#[derive(Clone)]
struct Over {
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    frame: Frame,
}

impl Over {
    /// The same partitions, with the frame of the one row whose `number` is `wanted`.
    fn at_number(&self, number: &Expr, wanted: Expr) -> Over {
        let frame = Frame { start: Bound::Value(wanted.clone()), end: Bound::Value(wanted) };
        Over { partition: self.partition.clone(), order: vec![SortKey::ascending(number.clone())], frame }
    }
}

impl Binder<'_> {
    pub fn window_call(&mut self, parts: &Parts<'_>, over: &WindowType, skips_nulls: bool) -> Result<Typed, SqlError> {
        let level = self.level();
        if let Some(place) = level.plain.or(level.inside_window.then_some("another window function")) {
            return Err(SqlError::new(format!("a window function is not allowed in {place}")));
        }
        level.inside_window = true;
        let spec = match over {
            WindowType::WindowSpec(spec) => self.inherited(spec, usize::MAX)?,
            WindowType::NamedWindow(name) => self.named_window(name, usize::MAX)?,
        };
        let args = self.exprs(parts.args.iter().copied())?;
        let filter = self.call_filter(parts)?;
        let over = self.over(&spec)?;
        self.level().inside_window = false;

        let name = parts.name.as_str();
        if parts.is_ordered_set() || parts.distinct || (skips_nulls && !matches!(name, "first_value" | "last_value")) {
            return Err(unsupported(format!("this form of {name} over a window")));
        }
        let user = self.user_aggregate(name);
        if is_aggregate(name) || user.is_some() {
            let mut column = |aggregate| self.framed(&over, aggregate, over.frame.clone());
            return Call { name, user, args, distinct: false, filter, column: &mut column }.bind();
        }
        if parts.filter.is_some() {
            return Err(SqlError::new(format!("FILTER needs an aggregate, which {name} is not")));
        }
        self.positional(name, args, &over, skips_nulls)
    }

    fn windowed(&mut self, over: &Over, call: WindowCall) -> Expr {
        let Binder { levels, names, .. } = self;
        levels.last_mut().map_or(Expr::NULL, |level| level.windows.column(&over.partition, &over.order, call, names))
    }

    fn framed(&mut self, over: &Over, aggregate: Aggregate, frame: Frame) -> Expr {
        self.windowed(over, WindowCall::Aggregate(aggregate, frame))
    }

    fn positional(&mut self, name: &str, args: Vec<Typed>, over: &Over, skips_nulls: bool) -> Result<Typed, SqlError> {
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
                    rest.first().map_or(Ok(Typed::integer(1)), |it| it.clone().expect(Type::INTEGER, name))?;
                let direction = if name == "lag" { Func::Subtract } else { Func::Add };
                let at = self.row_at(over, &Expr::integer(0).with(direction, &distance.expr));
                let (both, ty) = unify(vec![value.clone(), rest.get(1).cloned().unwrap_or_else(Typed::null)], name)?;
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
                let later = self.row_at(over, &Expr::integer(place - 1));
                let shifted = self.in_row(&later, &value.expr);
                let found = self.at_edge(over, Aggregate::of(Reducer::First, shifted));
                let short =
                    self.framed(over, Aggregate::count(), over.frame.clone()).with(Func::Less, &Expr::integer(place));
                Typed::new(Expr::when(short, Expr::NULL, found), value.ty)
            }
            _ if is_window(name) => return Err(unknown(name, args.len())),
            _ => return Err(SqlError::new(format!("{name} is neither an aggregate nor a window function"))),
        })
    }

    /// A window whose frame is the one row that is `distance` after the current one.
    fn row_at(&mut self, over: &Over, distance: &Expr) -> Over {
        match distance.as_integer().map(|rows| i64::try_from(rows).unwrap_or(i64::MAX).max(-i64::MAX)) {
            Some(rows) => Over { frame: Frame { start: Bound::Rows(rows), end: Bound::Rows(rows) }, ..over.clone() },
            None => {
                let number = self.windowed(over, WindowCall::RowNumber);
                over.at_number(&number, number.with(Func::Add, distance))
            }
        }
    }

    /// The value in a frame of at most one row.
    fn in_row(&mut self, over: &Over, value: &Expr) -> Expr {
        let reducer = if over.frame.reaches_values() { Reducer::Max } else { Reducer::First };
        self.framed(over, Aggregate::of(reducer, value.clone()), over.frame.clone())
    }

    /// The first or last value in the frame. One whose ends are values is a join, which has no order: there the
    /// row's number is found first.
    fn at_edge(&mut self, over: &Over, edge: Aggregate) -> Expr {
        if !over.frame.reaches_values() {
            return self.framed(over, edge, over.frame.clone());
        }
        let number = self.windowed(over, WindowCall::RowNumber);
        let extreme = if edge.reducer == Reducer::First { Reducer::Min } else { Reducer::Max };
        let wanted =
            self.framed(over, Aggregate::of(extreme, number.clone()).filtered(edge.filter), over.frame.clone());
        self.in_row(&over.at_number(&number, wanted), &edge.argument)
    }

    /// The first buckets are one row longer than the rest.
    fn tile(&mut self, over: &Over, buckets: i64) -> Result<Expr, SqlError> {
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

    /// A window of the `WINDOW` clause that is defined before the place `before`.
    fn named_window(&mut self, name: &ast::Ident, before: usize) -> Result<WindowSpec, SqlError> {
        let windows = self.level().named_windows.clone();
        let Some(index) = windows.iter().take(before).position(|window| normalize(&window.0) == normalize(name)) else {
            return Err(missing("window", &normalize(name), []).at(name.span));
        };
        match &windows[index].1 {
            NamedWindowExpr::NamedWindow(other) => self.named_window(other, index),
            NamedWindowExpr::WindowSpec(spec) => self.inherited(spec, index),
        }
    }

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

    fn over(&mut self, spec: &WindowSpec) -> Result<Over, SqlError> {
        let partition = self.exprs(&spec.partition_by)?.into_iter().map(|key| key.expr).collect();
        let (order, types): (Vec<SortKey>, Vec<Type>) = self.ordered_values(&spec.order_by)?.into_iter().unzip();
        let mut over = Over { partition, order, frame: Frame::THROUGH_PEERS };
        let Some(frame) = &spec.window_frame else { return Ok(over) };
        let end = frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        let side = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::Preceding(distance) => -1 - i32::from(distance.is_none()),
            WindowFrameBound::CurrentRow => 0,
            WindowFrameBound::Following(distance) => 1 + i32::from(distance.is_none()),
        };
        if side(&frame.start_bound) > side(end).min(1) || side(end) == -2 {
            return Err(SqlError::new("this frame ends before it starts"));
        }
        let mut key_type = types.first().copied();
        if frame.units == WindowFrameUnits::Groups && [&frame.start_bound, end].iter().any(|it| side(it).abs() == 1) {
            over.order = vec![SortKey::ascending(self.windowed(&over, WindowCall::DenseRank))];
            key_type = Some(Type::BIGINT);
        }
        let start = self.frame_bound(&frame.start_bound, frame.units, &mut over.order, key_type)?;
        let key_type = over.order.first().filter(|_| key_type == Some(Type::Date)).map_or(key_type, |key| {
            Some(if matches!(key.expr.as_call(), Some((Func::Midnight, _))) { Type::Timestamp } else { Type::Date })
        });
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
