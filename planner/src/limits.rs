//! Stated limits. A query that passes one is refused before anything runs.

/// The most tables, views and subqueries that one query may read, counting each use.
pub const MAX_TABLES: usize = 256;

/// The most operators in a plan, once views, subqueries and grouping sets are written out.
pub const MAX_OPERATORS: usize = 20_000;

/// The most parts in one expression, once shorthands such as `BETWEEN` are written out.
pub const MAX_EXPRESSION_SIZE: usize = 500_000;

pub const MAX_GROUPING_SETS: usize = 256;

/// The most groups that the public domain of a noisy grouping may have. Past that, the groups are selected privately.
pub const MAX_NOISY_GROUPS: usize = 65_536;

/// The most rows of a `generate_series`.
pub const MAX_SERIES_ROWS: usize = 100_000;

/// The most steps of a `WITH RECURSIVE`.
pub const MAX_RECURSION_DEPTH: usize = 400;

/// The most pairs that a join may form when it has no public bound and the analyst has stated none.
pub const MAX_PAIRS: usize = 1 << 24;

/// The most nodes in a query's graph of gates.
pub const MAX_GATES: usize = 6_000_000;

/// The most steps that planning a query may take. A step stands for a few nanoseconds of work.
///
/// Trying other plans may take half as many again. When those are spent, the best plan so far is kept.
pub const MAX_STEPS: u64 = 600_000_000;

/// The most bytes that planning a query may hold beside its gates, however high the memory limit is.
pub const MAX_PLANNING_BYTES: u64 = 250_000_000;

/// The most digits after the point in a computed number.
pub const MAX_SCALE: u32 = 76;

/// The longest computed text, in bytes.
pub const MAX_COMPUTED_TEXT: usize = 16_384;
