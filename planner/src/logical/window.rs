//! Window functions and their frames.

use super::aggregate::{Aggregate, Reducer};
use super::expr::Expr;

/// One end of a window's frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Bound {
    Unbounded,
    /// So many rows after the current one, or before it if negative.
    Rows(i64),
    /// The first or last row that ties with the current one.
    Peers,
    /// The rows whose one sort key reaches this value of the current row.
    Value(Expr),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub start: Bound,
    pub end: Bound,
}

impl Frame {
    pub const PARTITION: Frame = Frame { start: Bound::Unbounded, end: Bound::Unbounded };
    pub const THROUGH_PEERS: Frame = Frame { start: Bound::Unbounded, end: Bound::Peers };

    /// Returns the values that its ends reach, if they are not counted in rows.
    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        [&self.start, &self.end]
            .into_iter()
            .filter_map(|end| if let Bound::Value(value) = end { Some(value) } else { None })
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        [&mut self.start, &mut self.end]
            .into_iter()
            .filter_map(|end| if let Bound::Value(value) = end { Some(value) } else { None })
    }

    pub fn reaches_values(&self) -> bool {
        self.values().next().is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowCall {
    RowNumber,
    Rank,
    DenseRank,
    Aggregate(Aggregate, Frame),
}

impl WindowCall {
    /// Whether its value depends on the order of rows that tie.
    pub fn depends_on_ties(&self) -> bool {
        match self {
            WindowCall::RowNumber => true,
            WindowCall::Rank | WindowCall::DenseRank => false,
            WindowCall::Aggregate(aggregate, Frame { start, end }) => {
                matches!(aggregate.reducer, Reducer::First | Reducer::Last)
                    || [start, end].iter().any(|bound| matches!(bound, Bound::Rows(_)))
            }
        }
    }
}
