//! Aggregates, as groupings, subqueries and windows use them.

use super::expr::{ColumnId, Expr};

/// How an aggregate combines the values of its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    /// The sum, which is NULL over no values.
    Sum,
    /// A sum of weights, which is zero over no values.
    Count,
    Min,
    Max,
    /// The value in the one row, NULL or not. Over several rows it is anything.
    Only,
    /// The value in a frame's first row, NULL or not.
    First,
    Last,
    /// A user-defined aggregate, by its position in `Names::functions`. It is NULL over no values.
    User(usize),
    /// A whole SQL function, which the policy pass then replaces by a mechanism.
    Noisy(Estimate),
}

/// The statistics that can be given with noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Estimate {
    Count,
    Sum,
    /// The mean has this many digits after the point.
    Mean {
        digits: u32,
    },
    Variance {
        is_of_sample: bool,
    },
    /// The fraction lies strictly between zero and [`Estimate::WHOLE`].
    Quantile {
        fraction: u32,
    },
}

impl Estimate {
    /// Fractions are in millionths.
    pub const WHOLE: u32 = 1_000_000;

    /// A variance has this many digits after the point.
    pub const VARIANCE_DIGITS: u32 = 18;

    pub fn name(self) -> String {
        match self {
            Estimate::Count => "count".to_owned(),
            Estimate::Sum => "sum".to_owned(),
            Estimate::Mean { .. } => "avg".to_owned(),
            Estimate::Variance { .. } => "variance".to_owned(),
            Estimate::Quantile { fraction } if 2 * fraction == Estimate::WHOLE => "median".to_owned(),
            Estimate::Quantile { fraction } => {
                format!("percentile {}", f64::from(fraction) / f64::from(Estimate::WHOLE))
            }
        }
    }
}

/// `reducer(DISTINCT argument) FILTER (WHERE filter)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    pub reducer: Reducer,
    pub argument: Expr,
    pub filter: Expr,
    /// Of the rows that agree in all of these, one counts.
    pub distinct: Vec<Expr>,
}

impl Aggregate {
    pub fn of(reducer: Reducer, argument: Expr) -> Aggregate {
        Aggregate { reducer, argument, filter: Expr::TRUE, distinct: Vec::new() }
    }

    pub fn count() -> Aggregate {
        Aggregate::of(Reducer::Count, Expr::integer(1))
    }

    pub fn filtered(mut self, condition: Expr) -> Aggregate {
        self.filter = Expr::all([self.filter, condition]).as_condition();
        self
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        [&self.argument, &self.filter].into_iter().chain(&self.distinct)
    }

    pub(super) fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        [&mut self.argument, &mut self.filter].into_iter().chain(&mut self.distinct)
    }

    pub fn map(&self, change: &mut dyn FnMut(&Expr) -> Expr) -> Aggregate {
        let argument = change(&self.argument);
        let filter = change(&self.filter);
        Aggregate { reducer: self.reducer, argument, filter, distinct: self.distinct.iter().map(change).collect() }
    }

    /// Whether repeating a row leaves the result as it is.
    pub fn ignores_repeats(&self) -> bool {
        !self.distinct.is_empty() || matches!(self.reducer, Reducer::Min | Reducer::Max)
    }

    /// Whether the same reducer combines its values over parts of the rows into that over all of them.
    pub fn is_decomposable(&self) -> bool {
        matches!(self.reducer, Reducer::Sum | Reducer::Count | Reducer::Min | Reducer::Max) && self.distinct.is_empty()
    }

    /// Returns the aggregate over at most one row, which exists where `exists` is true.
    pub fn over_one_row(&self, exists: &Expr) -> Expr {
        let counted = Expr::all([exists.clone(), self.filter.clone()]);
        match self.reducer {
            Reducer::Count => {
                Expr::when(Expr::all([counted, self.argument.is_present()]), self.argument.clone(), Expr::integer(0))
            }
            _ => Expr::when(counted, self.argument.clone(), Expr::NULL),
        }
    }
}

/// Aggregates, each with the column that holds it.
pub type Aggregates = Vec<(ColumnId, Aggregate)>;
