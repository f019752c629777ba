//! Sets of integers, as unions of intervals.

/// This stands for infinity. It is more than any column's units, with room to step past it.
pub(super) const UNBOUNDED: i128 = i128::MAX - 2;

/// The units from `low` to `high`, both included. It is empty if `low` is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Interval {
    pub low: i128,
    pub high: i128,
}

/// A set of units.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct IntervalSet {
    /// The intervals are sorted and not empty, and have gaps between them.
    intervals: Vec<Interval>,
}

impl IntervalSet {
    pub fn new(mut parts: Vec<Interval>) -> Self {
        parts.retain(|part| part.low <= part.high);
        parts.sort();
        let mut intervals: Vec<Interval> = Vec::with_capacity(parts.len());
        for part in parts {
            match intervals.last_mut() {
                Some(last) if part.low <= last.high + 1 => last.high = last.high.max(part.high),
                _ => intervals.push(part),
            }
        }
        Self { intervals }
    }

    pub fn range(low: i128, high: i128) -> Self {
        Self::new(vec![Interval { low, high }])
    }

    pub fn intervals(&self) -> &[Interval] {
        &self.intervals
    }

    pub fn complement(&self) -> Self {
        let mut gaps = Vec::with_capacity(self.intervals.len() + 1);
        let mut low = -UNBOUNDED;
        for interval in &self.intervals {
            gaps.push(Interval { low, high: interval.low - 1 });
            low = interval.high + 1;
        }
        gaps.push(Interval { low, high: UNBOUNDED });
        Self::new(gaps)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::new([self.intervals(), other.intervals()].concat())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.complement().union(&other.complement()).complement()
    }
}
