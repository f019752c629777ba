//! Builds the mechanism of one grouping: the cap, the exact sums, the groups that are shown, and the noise.

use num_bigint::BigInt;
use orq_catalog::Decimal;
use orq_circuit::NoiseScale;
use orq_policy::{Delta, Epsilon, PrivacyLoss};

use super::grouping::{Cell, NoisyGrouping, Statistic};
use super::quantile::{MAX_SELECTED_GROUPS, Quantile};
use super::report::{Accuracy, Findings};
use super::sums::{self, Sums, VARIANCE_BITS};
use crate::logical::{
    Aggregate, Aggregates, Cap, ColumnId, Distribution, Draw, Expr, Func, JoinKind, Names, Plan, PrivacyStep, Reducer,
    Release, Selection, SortKey, exprs_of,
};

/// A draw passes its margin, on one given side, once in so many times.
const ONE_SIDED_ODDS: u32 = 40;

pub(super) struct Mechanism<'a> {
    pub names: &'a mut Names,
    /// The whole query spends this, in equal shares.
    pub charge: PrivacyLoss,
    pub shares: usize,
    /// The delta is split among so many selections of groups.
    pub selections: usize,
    pub findings: Findings,
}

/// A grouping's exact sums and their noise, as they are gathered.
#[derive(Default)]
struct Gathered {
    aggregates: Aggregates,
    draws: Vec<(ColumnId, Draw)>,
    columns: Vec<(ColumnId, Expr)>,
}

impl Mechanism<'_> {
    /// Returns the release that stands for the grouping with this number. It has that grouping's columns.
    pub fn build(&mut self, number: usize, mut grouping: NoisyGrouping, mut input: Plan) -> Plan {
        if grouping.may_outlive {
            input = input.filter(grouping.person.iter().map(Expr::is_present));
        }
        if grouping.counts_only_people() {
            input = self.one_row_for_each_group(input, &mut grouping);
        }
        let capped = input.privacy(PrivacyStep::Cap(Cap { person: grouping.person.clone(), rows: grouping.max_rows }));
        self.findings.max_rows = self.findings.max_rows.max(grouping.max_rows);

        let (groups, release) = self.with_noisy_sums(2 * number, &grouping, capped.clone());
        if !grouping.cells.iter().any(is_quantile) {
            return groups.privacy(PrivacyStep::Release(release));
        }
        self.with_quantiles(&grouping, &capped, groups, release)
    }

    /// Where only people are counted, the cap should keep a person's groups, and not rows that repeat one group.
    fn one_row_for_each_group(&mut self, input: Plan, grouping: &mut NoisyGrouping) -> Plan {
        let mut keys = Vec::new();
        for value in grouping.person.iter_mut().chain(grouping.keys.iter_mut().map(|(_, key)| key)) {
            let id = self.names.holding(value);
            keys.push((id, std::mem::replace(value, id.into())));
        }
        let mut counts = Vec::new();
        for cell in grouping.cells.iter_mut().filter(|cell| cell.filter != Expr::TRUE) {
            let id = self.names.fresh("rows");
            let filter = std::mem::replace(&mut cell.filter, Expr::from(id).is_positive());
            counts.push((id, Aggregate::count().filtered(filter)));
        }
        for cell in &mut grouping.cells {
            cell.statistic = Statistic::Rows;
        }
        input.aggregate(keys, counts)
    }

    /// The scale of one share's noise, if neighbouring tables differ by this many units.
    fn scale(&self, sensitivity: &BigInt) -> NoiseScale {
        NoiseScale::new(sensitivity * self.shares * Epsilon::ONE.0, self.charge.epsilon.0.into())
    }

    /// Returns the groups that are shown, and the release of their keys and of each cell but the quantiles.
    fn with_noisy_sums(&mut self, number: usize, grouping: &NoisyGrouping, capped: Plan) -> (Plan, Release) {
        let mut gathered = Gathered::default();
        for cell in &grouping.cells {
            self.add_cell(cell, grouping, &mut gathered);
        }
        let exact_keys = Vec::from_iter(grouping.keys.iter().map(|(_, key)| (self.names.holding(key), key.clone())));
        let mut shown_keys = Vec::from_iter(exact_keys.iter().map(|(id, _)| *id));
        let groups = match &grouping.domain {
            Some(domain) => {
                if grouping.cells.is_empty() {
                    self.findings.add_bare_domain(self.names.describe_all(exact_keys.iter().map(|(_, key)| key), ", "));
                }
                let mut groups = capped.aggregate(exact_keys.clone(), gathered.aggregates);
                if !exact_keys.is_empty() {
                    shown_keys = exact_keys.iter().map(|(_, key)| self.names.holding(key)).collect();
                    let on =
                        shown_keys.iter().zip(&exact_keys).map(|(&shown, (exact, _))| is_same(shown, *exact)).collect();
                    groups = Plan::Values { columns: shown_keys.clone(), rows: domain.clone() }.join(
                        JoinKind::Left,
                        groups,
                        on,
                    );
                }
                groups.privacy(PrivacyStep::Draw(gathered.draws))
            }
            None => self.selected(grouping, capped, exact_keys, gathered.aggregates, gathered.draws),
        };
        let mut columns = Vec::from_iter(grouping.keys.iter().map(|(id, _)| *id).zip(exprs_of(&shown_keys)));
        columns.extend(gathered.columns);
        (groups, Release { number, columns, keys: grouping.keys.len() })
    }

    fn add_cell(&mut self, cell: &Cell, grouping: &NoisyGrouping, gathered: &mut Gathered) {
        let name = self.names.describe(&cell.column.into());
        let mut rows = grouping.max_rows;
        let mut filter = cell.filter.clone();
        if let Statistic::Sum(value) | Statistic::Mean { value, .. } | Statistic::Variance { value, .. } =
            &cell.statistic
        {
            filter = Expr::all([filter, value.is_present()]);
        }
        let aggregates = &mut gathered.aggregates;
        let mut exact = |aggregate: Aggregate| exact_column(aggregate.filtered(filter.clone()), aggregates, self.names);
        let sum_of = &mut |term| exact(Aggregate::of(Reducer::Count, term));
        let sums = match &cell.statistic {
            Statistic::Rows => Sums::of_count(sum_of(Expr::integer(1))),
            Statistic::People => {
                rows = grouping.groups_of_a_person();
                Sums::of_count(exact(count_of_people(grouping)))
            }
            Statistic::Sum(value) => Sums::of_sum(value, sum_of),
            Statistic::Mean { value, .. } => Sums::of_mean(value, sum_of),
            Statistic::Variance { value, .. } => Sums::of_variance(&value.coarsened(VARIANCE_BITS), sum_of),
            Statistic::Quantile { .. } => return,
        };

        let sensitivity = &sums.per_row * grouping.changed(rows);
        let scale = self.scale(&sensitivity);
        let mut noisy = Vec::new();
        for exact in &sums.exact {
            let noise = self.names.fresh(format!("noise of {name}"));
            gathered
                .draws
                .push((noise, Draw { distribution: Distribution::Laplace, scale: scale.clone(), digits: sums.digits }));
            noisy.push(exact.with(Func::Add, &noise.into()));
        }
        let margin = Decimal::new(scale.passed_at_most(&1.into(), &ONE_SIDED_ODDS.into()), sums.digits);
        let (estimate, accuracy) = match &cell.statistic {
            Statistic::Mean { value, digits } => (sums::mean(value, *digits, &noisy), Accuracy::OverRows(margin)),
            Statistic::Variance { value, is_of_sample } => {
                (sums::variance(&value.coarsened(VARIANCE_BITS), *is_of_sample, &noisy), Accuracy::OverRows(margin))
            }
            _ => (noisy.remove(0), Accuracy::Margin { margin, sensitivity: Decimal::new(sensitivity, sums.digits) }),
        };
        gathered.columns.push((cell.column, estimate));
        self.findings.add(cell, accuracy);
    }

    /// Keeps the groups whose noisy count of people passes a threshold.
    ///
    /// A group that only one of two neighbouring tables has, has one person. The threshold is so high that any of that
    /// person's groups is shown with a chance of at most delta.
    fn selected(
        &mut self,
        grouping: &NoisyGrouping,
        capped: Plan,
        keys: Vec<(ColumnId, Expr)>,
        mut aggregates: Aggregates,
        mut draws: Vec<(ColumnId, Draw)>,
    ) -> Plan {
        let changed_groups = BigInt::from(grouping.changed(grouping.max_rows));
        let scale = self.scale(&changed_groups);
        let odds = changed_groups * self.selections * Delta::ONE.0;
        let threshold: BigInt = scale.passed_at_most(&self.charge.delta.0.into(), &odds) + 2;

        let people = exact_column(count_of_people(grouping), &mut aggregates, self.names);
        let noise = self.names.fresh("noise of people");
        draws.push((noise, Draw { distribution: Distribution::Laplace, scale, digits: 0 }));
        let noisy_people = people.with(Func::Add, &noise.into());
        let passes = noisy_people.with(Func::Less, &Expr::integer(threshold.clone())).negated();
        let described = self.names.describe_all(keys.iter().map(|(_, key)| key), ", ");
        let groups = capped.aggregate(keys, aggregates).privacy(PrivacyStep::Draw(draws)).filter([passes]);

        let most_groups = grouping.cells.iter().any(is_quantile).then_some(MAX_SELECTED_GROUPS);
        self.findings.add_selection(described, threshold, most_groups);
        if most_groups.is_none() {
            return groups;
        }
        let largest_first = vec![SortKey { expr: noisy_people, descending: true, nulls_first: false }];
        Plan::Limit {
            input: Box::new(groups),
            selection: Selection { order: largest_first, offset: 0, count: most_groups },
        }
    }

    /// Adds the quantiles to the groups that `release` shows. Those are public by now, so they may be read again.
    fn with_quantiles(&mut self, grouping: &NoisyGrouping, capped: &Plan, groups: Plan, release: Release) -> Plan {
        let group_count = grouping.domain.as_ref().map_or(MAX_SELECTED_GROUPS, Vec::len);
        let mut columns = Vec::from_iter(release.columns.iter().map(|(id, _)| (*id, Expr::from(*id))));
        let mut plan = groups.clone().privacy(PrivacyStep::Release(release.clone()));
        for cell in &grouping.cells {
            let Statistic::Quantile { value, fraction } = &cell.statistic else { continue };
            let mut copy = release.clone();
            for (id, _) in &mut copy.columns {
                *id = self.names.holding(&(*id).into());
            }
            let mut keys = Vec::new();
            let mut on = Vec::new();
            for ((shown, key), (copied, _)) in grouping.keys.iter().zip(&copy.columns) {
                keys.push((*copied, key.clone()));
                on.push(is_same(*shown, *copied));
            }
            let quantile = Quantile::new(value, *fraction, group_count);
            let scale = self.scale(&(quantile.per_row() * grouping.changed(grouping.max_rows)));
            // The winner's loss is at most the greatest of all candidates' draws.
            let loss = scale.passed_at_most(&1.into(), &(BigInt::from(quantile.grid.points) * ONE_SIDED_ODDS));
            let ranks = loss / quantile.units_for_rank() + 1;
            self.findings.add(cell, Accuracy::Ranks { ranks, step: value.number(&quantile.grid.step) });

            let rows = capped.clone().filter([cell.filter.clone()]);
            let again = groups.clone().privacy(PrivacyStep::Release(copy));
            let (candidates, least) = quantile.candidates(again, rows, &keys, scale, self.names);
            let winner = self.names.fresh("best candidate");
            plan = plan.group_join(candidates, on, vec![(winner, least)]);
            columns.push((cell.column, quantile.answer(winner)));
        }
        plan.privacy(PrivacyStep::Release(Release { number: release.number + 1, columns, keys: release.keys }))
    }
}

fn is_quantile(cell: &Cell) -> bool {
    matches!(cell.statistic, Statistic::Quantile { .. })
}

fn is_same(a: ColumnId, b: ColumnId) -> Expr {
    Expr::from(a).with(Func::Same, &b.into())
}

fn count_of_people(grouping: &NoisyGrouping) -> Aggregate {
    Aggregate { distinct: grouping.person.clone(), ..Aggregate::count() }
}

/// Returns the value of an exact sum, which is added if it is new. A group of the domain that has no rows gets zero.
fn exact_column(aggregate: Aggregate, aggregates: &mut Aggregates, names: &mut Names) -> Expr {
    let id = match aggregates.iter().find(|(_, known)| *known == aggregate) {
        Some((id, _)) => *id,
        None => {
            let is_count = aggregate.argument == Expr::integer(1);
            let id = names.aggregating(&Aggregate {
                reducer: if is_count { Reducer::Count } else { Reducer::Sum },
                ..aggregate.clone()
            });
            aggregates.push((id, aggregate));
            id
        }
    };
    Expr::from(id).with(Func::Coalesce, &Expr::integer(0))
}
