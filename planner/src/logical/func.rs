//! The primitive scalar functions. The binder writes every SQL operator and function in these.

use std::hash::Hash;

use orq_catalog::SqlType;
use orq_circuit::{Quotient, calendar, math};

/// Unless it says otherwise, a function is NULL when an argument is, and when it has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Func {
    And,
    Or,
    Not,
    IsNull,
    IsTrue,
    Equal,
    Less,
    /// `IS NOT DISTINCT FROM`.
    Same,
    /// The arguments are conditions and results in turn, and then the default.
    Case,
    Coalesce,
    Greatest,
    Least,
    /// Gives its second argument. The query fails if the first, a count of rows, is above one.
    Single,
    /// Acts as [`Func::Within`], but the step fails where that makes a NULL.
    Fit(FallibleStep),
    /// Gives its first argument. The step fails where that is NULL and the second, its operand, is not.
    Checked(FallibleStep),
    /// Gives its second argument. Where the first is true, the query fails with the error at this position in
    /// `Names::errors`.
    Raise(usize),
    /// Gives its first argument, which is this statistic of the values whose sums are the other two. It only tells the
    /// binder how large the number can be, and no bound query holds it.
    Statistic(Statistic),

    Add,
    Subtract,
    Multiply,
    Abs,
    Remainder,
    /// The quotient of an integer and a positive constant, rounded down.
    FloorDivide,
    /// The remainder of [`Func::FloorDivide`].
    FloorRest,
    Divide {
        scale: u32,
        how: Quotient,
    },
    /// A sum divided by its count.
    Average {
        scale: u32,
        how: Quotient,
    },
    Round {
        digits: i32,
        how: Rounding,
    },
    /// Gives its first argument if that lies between the other two, which are constants, and else NULL.
    Within,
    /// Rounds its first argument to the digits of the other two, which are constants, and moves it between them. It
    /// trusts no range that was derived for the argument.
    Clamp,
    SquareRoot {
        scale: u32,
    },
    Math(math::Function),
    Power,
    Atan2,
    Log,
    /// The first argument over the square root of the other two's product, which is at least as large.
    Correlation,
    BitAnd,
    BitOr,
    BitXor,

    /// The timestamp at which a date begins.
    Midnight,
    /// Months and microseconds as one number: the length with months of thirty days, times `MONTHS_RADIX`, plus the
    /// months.
    Interval,
    Extract(calendar::Field),
    Truncate(calendar::Field),
    AddMonths,
    MakeDate,

    Text(TextFunc),

    /// A user-defined function, by its position in `Names::functions`.
    User(usize),
}

impl Func {
    /// Whether a value can make it fail. In a bound query, the types and `CHECK`s do not rule that out.
    pub fn is_fallible(self) -> bool {
        matches!(self, Func::Fit(_) | Func::Checked(_))
    }
}

/// The primitive functions of text, and the conversions to and from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TextFunc {
    Like {
        escape: Option<char>,
        ignore_case: bool,
    },
    Length,
    OctetLength,
    Substring,
    Left,
    Right,
    Concat,
    Trim {
        leading: bool,
        trailing: bool,
    },
    Lower,
    Upper,
    Initcap,
    Position,
    StartsWith,
    EndsWith,
    Replace,
    SplitPart,
    FromNumber {
        scale: u32,
    },
    FromDate,
    FromTimestamp,
    ToNumber {
        scale: u32,
        digits: u32,
        point: bool,
    },
    ToDate,
    /// The second argument is a constant format. So it is for `ReadTimestamp`.
    ReadDate,
    ReadTimestamp,
    /// Whether a constant regular expression matches some part of the text.
    Matches {
        ignore_case: bool,
    },
    Reverse,
    Translate,
    Unaccent,
    Ascii,
    Chr,
    Levenshtein,
    Jaro,
    JaroWinkler,
    Soundex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    Nearest,
    /// Ties go to the even neighbour, as in floating point.
    NearestEven,
    Floor,
    Ceiling,
    TowardZero,
}

/// A step that a value can make fail, as its error names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FallibleStep {
    Cast(SqlType),
    /// Arithmetic or a function, whose result must lie in the range of this type.
    Range(SqlType),
    /// An interval's months must fit beside its length.
    Interval,
}

/// The statistics whose ranges are narrower than their formulas show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    Covariance,
    Slope,
}
