//! Finds the comparison in a join's condition that the least or the greatest match can answer for all matches.

use super::condition::{Band, RIGHT, by_side};
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Func, Reducer};
use crate::rewrite::{Rule, Rules};

/// Some match passes a comparison with the left row exactly if one of the matches' extremes does.
pub struct ExtremeTest {
    /// The comparison's operand on the right side.
    pub value: Expr,
    pub comparisons: Vec<ExtremeComparison>,
    /// The other conditions, which are a band or nothing.
    pub rest: Vec<Expr>,
}

/// The condition that the extreme is beyond the limit: above it for a maximum, and below it for a minimum.
pub struct ExtremeComparison {
    pub reducer: Reducer,
    limit: Expr,
    is_strict: bool,
}

impl ExtremeTest {
    /// The test that leaves a sort able to match the `residual` conditions. It serves only aggregates that ask whether
    /// there is a match.
    pub fn find(
        rules: &Rules,
        residual: &[Expr],
        sides: &[ColumnSet; 2],
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Option<ExtremeTest> {
        let asks_existence = |aggregate: &Aggregate| {
            matches!(aggregate.reducer, Reducer::Min | Reducer::Max)
                && matches!(aggregate.argument, Expr::Constant(_))
                && aggregate.filter.within(&sides[RIGHT])
        };
        // A band has two conditions at most.
        let may_apply = rules.allows(Rule::BandJoin) && residual.len() <= 3 && !residual.iter().any(Expr::may_fail);
        if !may_apply || !aggregates.iter().all(|(_, aggregate)| asks_existence(aggregate)) {
            return None;
        }
        (0..residual.len()).rev().find_map(|place| {
            let mut rest = residual.to_vec();
            let term = rest.remove(place);
            let is_band = (0..sides.len()).any(|side| Band::of(&rest, sides, side).is_some());
            if rest.is_empty() || is_band { ExtremeTest::of(term, sides, rest) } else { None }
        })
    }

    fn of(term: Expr, sides: &[ColumnSet; 2], rest: Vec<Expr>) -> Option<ExtremeTest> {
        if let Some((Func::Not, [inner])) = term.as_call()
            && let Some((Func::Equal, operands)) = inner.as_call()
        {
            let [limit, value] = by_side(operands, sides)?;
            let beyond = |reducer| ExtremeComparison { reducer, limit: limit.clone(), is_strict: true };
            let comparisons = vec![beyond(Reducer::Min), beyond(Reducer::Max)];
            return Some(ExtremeTest { value: value.clone(), comparisons, rest });
        }
        let band = Band::of(&[term], sides, RIGHT)?;
        let reducer = if band.low.is_some() { Reducer::Max } else { Reducer::Min };
        let end = band.low.or(band.high)?;
        let comparisons = vec![ExtremeComparison { reducer, limit: end.expr, is_strict: end.is_strict }];
        Some(ExtremeTest { value: band.point, comparisons, rest })
    }
}

impl ExtremeComparison {
    /// The condition on the column that holds the extreme.
    pub fn on(&self, extreme: ColumnId) -> Expr {
        let extreme = Expr::from(extreme);
        let [smaller, larger] =
            if self.reducer == Reducer::Max { [&self.limit, &extreme] } else { [&extreme, &self.limit] };
        if self.is_strict { smaller.with(Func::Less, larger) } else { larger.with(Func::Less, smaller).negated() }
    }
}
