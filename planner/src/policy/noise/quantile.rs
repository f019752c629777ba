//! Medians and percentiles, by report-noisy-max over a public grid of candidates.
//!
//! For the fraction `q` of `n` values, a candidate with `b` values below it and `a` above has the loss
//! `max(b - qn, a - (1 - q)n)`. That is at most zero at the true quantile, and grows by one for each value between the
//! two. The candidate with the least loss, less a geometric draw, is the answer. This is the exponential mechanism in the
//! form of permute-and-flip (McKenna and Sheldon, 2020), so one draw of epsilon pays for the whole choice.

use num_bigint::BigInt;
use num_integer::Integer;
use orq_circuit::{NoiseScale, Quotient};

use super::bounds::{Bounded, clamp};
use crate::logical::{
    Aggregate, ColumnId, Constant, Distribution, Draw, Estimate, Expr, Frame, Func, JoinKind, Names, Plan, PrivacyStep,
    Reducer, SortKey, WindowCall,
};

/// Where groups are selected privately, so many of the largest get a quantile.
pub(super) const MAX_SELECTED_GROUPS: usize = 256;

/// All groups together have about this many candidates, unless that leaves each too few.
const MAX_CANDIDATES: usize = 1 << 18;
const POINTS_FOR_GROUP: std::ops::RangeInclusive<usize> = 16..=16_384;

/// A rank is at least so many units of loss. Ties go to the lowest candidate, and this makes them rare.
const LEAST_UNITS_FOR_RANK: u32 = 32;

/// The candidates, which are round numbers at equal distances.
pub(super) struct Grid {
    /// Both numbers are in units of the value's last digit.
    first: BigInt,
    pub step: BigInt,
    pub points: usize,
}

impl Grid {
    /// The step is 1, 2 or 5 times a power of ten.
    pub fn new(value: &Bounded, groups: usize) -> Grid {
        let most = (MAX_CANDIDATES / groups.max(1)).clamp(*POINTS_FOR_GROUP.start(), *POINTS_FOR_GROUP.end());
        let mut power = BigInt::from(1);
        loop {
            for step in [1, 2, 5].map(|factor| &power * factor) {
                let first = value.range.low.prev_multiple_of(&step);
                let points = (&value.range.high - &first).div_ceil(&step) + 1;
                if let Ok(points) = usize::try_from(points)
                    && points <= most
                {
                    return Grid { first, step, points };
                }
            }
            power *= 10;
        }
    }
}

pub(super) struct Quantile<'a> {
    value: &'a Bounded,
    pub grid: Grid,
    /// The fraction is `below / (below + above)`, and one rank is their sum in units of loss.
    below: u32,
    above: u32,
}

impl<'a> Quantile<'a> {
    pub fn new(value: &'a Bounded, fraction: u32, groups: usize) -> Quantile<'a> {
        let common = fraction.gcd(&Estimate::WHOLE);
        let finer = LEAST_UNITS_FOR_RANK.div_ceil(Estimate::WHOLE / common);
        let below = fraction / common * finer;
        let above = (Estimate::WHOLE - fraction) / common * finer;
        Quantile { value, grid: Grid::new(value, groups), below, above }
    }

    pub fn units_for_rank(&self) -> u32 {
        self.below + self.above
    }

    /// One row changes the difference of two candidates' losses by at most this much.
    pub fn per_row(&self) -> BigInt {
        (2 * self.below.max(self.above)).into()
    }

    /// Returns a plan with each group's candidates, and the aggregate over those that holds the winner's number in its
    /// lowest bits. The other bits are not private.
    ///
    /// `keys` has each key of `groups` with its value in `rows`.
    pub fn candidates(
        &self,
        groups: Plan,
        rows: Plan,
        keys: &[(ColumnId, Expr)],
        scale: NoiseScale,
        names: &mut Names,
    ) -> (Plan, Aggregate) {
        let candidate = names.fresh("candidate");
        let points = (0..self.grid.points).map(|point| vec![Constant::Number(point.into(), 0)]).collect();
        let all = groups.join(JoinKind::Inner, Plan::Values { columns: vec![candidate], rows: points }, Vec::new());

        let distance = self.value.clamped().with(Func::Subtract, &self.value.constant(&self.grid.first));
        let nearest =
            distance.with(Func::Divide { scale: 0, how: Quotient::Rounded }, &self.value.constant(&self.grid.step));
        let mut on = Vec::from_iter(keys.iter().map(|(id, key)| Expr::from(*id).with(Func::Same, key)));
        on.push(Expr::from(candidate).with(Func::Equal, &nearest));
        let here = names.fresh("values at the candidate");
        let counted = all.group_join(rows, on, vec![(here, Aggregate::count())]);

        let through = names.fresh("values up to the candidate");
        let total = names.fresh("values");
        let sum = |frame| WindowCall::Aggregate(Aggregate::of(Reducer::Count, here.into()), frame);
        let partition = keys.iter().map(|(id, _)| Expr::from(*id)).collect();
        let calls = vec![(through, sum(Frame::THROUGH_PEERS)), (total, sum(Frame::PARTITION))];
        let ranked = counted.window(partition, vec![SortKey::ascending(candidate.into())], calls);

        let weighted = |count: Expr, weight: u32| count.with(Func::Multiply, &Expr::integer(weight));
        let excess = |count: Expr, share: u32| {
            weighted(count, self.units_for_rank()).with(Func::Subtract, &weighted(total.into(), share))
        };
        let too_high = excess(Expr::from(through).with(Func::Subtract, &here.into()), self.below);
        let too_low = excess(Expr::from(total).with(Func::Subtract, &through.into()), self.above);
        let noise = names.fresh("noise");
        let draw = Draw { distribution: Distribution::Geometric, scale, digits: 0 };
        let noisy_loss = too_high.with(Func::Greatest, &too_low).with(Func::Subtract, &noise.into());
        let numbered = noisy_loss.with(Func::Multiply, &self.radix()).with(Func::Add, &candidate.into());
        (ranked.privacy(PrivacyStep::Draw(vec![(noise, draw)])), Aggregate::of(Reducer::Min, numbered))
    }

    /// Returns the answer, from the column of that aggregate.
    pub fn answer(&self, least: ColumnId) -> Expr {
        let winner = Expr::from(least).with(Func::FloorRest, &self.radix());
        let distance = winner.with(Func::Multiply, &self.value.constant(&self.grid.step));
        clamp(&distance.with(Func::Add, &self.value.constant(&self.grid.first)), &self.value.range)
    }

    fn radix(&self) -> Expr {
        Expr::integer(self.grid.points.next_power_of_two())
    }
}
