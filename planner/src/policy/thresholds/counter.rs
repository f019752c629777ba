//! The hidden aggregates that count the people of each group, and the conditions that are made of them.

use std::cell::RefCell;

use super::dominance::Measure;
use super::many_to_many::JoinGraph;
use super::row_numbers::is_first;
use super::unit::{Contribution, Multiplicity, PrivacyUnit, one_if};
use crate::logical::{Aggregate, ColumnId, Expr, Frame, Func, Names, Plan, Reducer, WindowCall};

/// Where the counts of a group end up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CounterOutput {
    /// They are in the one row of a group that has rows.
    Groups,
    /// They are in a row that is there even for no rows: that of a total, or of a subquery.
    Totals,
    /// They are in each of the group's own rows.
    Windows,
}

/// What a group's row or one of its cells stands on.
pub(super) struct Backing {
    pub rows: Expr,
    /// No owner may dominate the rows by any of these.
    pub measures: Vec<Measure>,
    /// Each unit has here the condition under which its threshold does not apply.
    pub exemptions: Vec<Expr>,
}

impl Backing {
    /// Returns a backing for which all the units count these rows, and none is exempt.
    pub fn of_rows(rows: &Expr, units: &[PrivacyUnit]) -> Backing {
        Backing { rows: rows.clone(), measures: Vec::new(), exemptions: vec![Expr::FALSE; units.len()] }
    }

    pub fn has_exemptions(&self) -> bool {
        self.exemptions.iter().any(|is_exempt| *is_exempt != Expr::FALSE)
    }
}

/// Gathers aggregates over the groups of some rows.
pub(super) struct GroupCounter<'a> {
    names: &'a RefCell<Names>,
    output: CounterOutput,
    keys: Vec<Expr>,
    pub rows: Plan,
    pub aggregates: Vec<(ColumnId, Aggregate)>,
    /// The join below, if its keys repeat on both sides.
    pub join: Option<JoinGraph>,
}

impl<'a> GroupCounter<'a> {
    pub fn new(names: &'a RefCell<Names>, rows: Plan, keys: Vec<Expr>, output: CounterOutput) -> GroupCounter<'a> {
        GroupCounter { names, output, keys, rows, aggregates: Vec::new(), join: None }
    }

    pub fn keys(&self) -> &[Expr] {
        &self.keys
    }

    /// Returns the rows, each with the aggregates of its group.
    pub fn into_window(self) -> Plan {
        if self.aggregates.is_empty() {
            return self.rows;
        }
        let calls = self.aggregates.into_iter().map(|(id, call)| (id, WindowCall::Aggregate(call, Frame::PARTITION)));
        self.rows.window(self.keys, Vec::new(), calls.collect())
    }

    /// Returns the column of the aggregate, which is added if it is new.
    fn add(&mut self, aggregate: Aggregate) -> Expr {
        orq_meter::spend(self.aggregates.len());
        if let Some((id, _)) = self.aggregates.iter().find(|(_, known)| *known == aggregate) {
            return (*id).into();
        }
        let id = self.names.borrow_mut().aggregating(&aggregate);
        self.aggregates.push((id, aggregate));
        id.into()
    }

    /// Returns the condition that `condition` is true of some row of the group.
    pub fn any(&mut self, condition: &Expr) -> Expr {
        let condition = condition.as_condition();
        if condition == Expr::FALSE || (condition == Expr::TRUE && self.output != CounterOutput::Totals) {
            return condition;
        }
        self.add(Aggregate::count().filtered(condition)).is_positive()
    }

    fn greatest(&mut self, value: &Expr, rows: &Expr) -> Expr {
        self.add(Aggregate::of(Reducer::Max, value.clone()).filtered(rows.clone()))
    }

    /// Returns the sum of `weight` over one of the `rows` for each identity, or a lower bound on it.
    pub fn distinct(&mut self, weight: &Expr, identity: &[Expr], rows: &Expr) -> Expr {
        let sum = Aggregate::of(Reducer::Count, weight.clone()).filtered(rows.clone());
        let sum = self.without_repeats(sum, identity, rows);
        match self.join.as_mut().and_then(|join| join.lower_bounds(&mut self.rows, self.names, &sum)) {
            Some(bounds) => greatest_of(bounds.into_iter().map(|bound| self.add(bound)).collect()),
            None => self.add(sum),
        }
    }

    /// Returns the exact sum of `weight` over the `rows`, or over one of them for each identity if there is one.
    pub fn total(&mut self, weight: &Expr, identity: &[Expr], rows: &Expr) -> Expr {
        let is_count = *weight == Expr::integer(1);
        let reducer = if is_count { Reducer::Count } else { Reducer::Sum };
        let mut sum = Aggregate::of(reducer, weight.clone()).filtered(rows.clone());
        if !identity.is_empty() {
            sum = self.without_repeats(sum, identity, rows);
        }
        let sum = self.add(sum);
        if is_count { sum } else { sum.with(Func::Coalesce, &Expr::integer(0)) }
    }

    fn without_repeats(&mut self, sum: Aggregate, identity: &[Expr], rows: &Expr) -> Aggregate {
        if self.output != CounterOutput::Windows {
            return Aggregate { distinct: identity.to_vec(), ..sum };
        }
        let partition = [&self.keys, identity].concat();
        sum.filtered(is_first(&mut self.rows, self.names, partition, rows, &[]))
    }

    /// Returns the condition that the group's `rows` meet the unit's threshold.
    fn has_enough(&mut self, unit: &PrivacyUnit, rows: &Expr) -> Expr {
        let one = Expr::integer(1);
        let mut people = Expr::integer(0);
        let mut ways = Vec::new();
        for contribution in &unit.contributions {
            let rows = Expr::all([contribution.counts.clone(), rows.clone()]);
            match &contribution.multiplicity {
                Multiplicity::Enough { .. } => {
                    ways.push(self.any(&Expr::all([rows, contribution.is_exempt().is_not_true()])))
                }
                Multiplicity::Owner => people = people.with(Func::Add, &one_if(&self.any(&rows))),
                Multiplicity::One => {
                    people = people.with(Func::Add, &self.distinct(&one, &contribution.identity, &rows))
                }
                Multiplicity::Many { own, all, sample } => {
                    let mut bounds = vec![self.distinct(own, &contribution.identity, &rows)];
                    if let Some(sample) = sample {
                        let sampled = Expr::all([rows.clone(), sample.is_present()]);
                        bounds.push(self.distinct(&one, std::slice::from_ref(sample), &sampled));
                    }
                    if own != all {
                        bounds.push(self.greatest(all, &rows));
                    }
                    people = people.with(Func::Add, &greatest_of(bounds));
                }
            }
        }
        ways.push(unit.is_met_by(&people));
        Expr::any(ways)
    }

    /// Returns the condition that the backing meets the thresholds of all the units, or is exempt from them.
    ///
    /// A branch of a union may have no rows there, as long as some unit has enough people. That does not go together
    /// with an exemption, or the analyst's own rows would be shown just where a branch has none of others'.
    pub fn enough(&mut self, units: &[PrivacyUnit], backing: &Backing) -> Expr {
        let Backing { rows, measures, exemptions } = backing;
        let has_branches = units.iter().any(|unit| unit.branch.is_some());
        let mut met = Vec::new();
        let mut met_or_absent = Vec::new();
        for (unit, is_exempt) in units.iter().zip(exemptions) {
            if *is_exempt == Expr::TRUE && !has_branches {
                met.push(Expr::TRUE);
                continue;
            }
            let is_met = Expr::all([self.has_enough(unit, rows), self.has_no_dominant_owner(unit, rows, measures)]);
            met.push(is_met.clone());
            met_or_absent.push(match &unit.branch {
                None => is_met,
                Some(branch) => Expr::any([self.any(&Expr::all([branch.clone(), rows.clone()])).negated(), is_met]),
            });
        }
        let met_or_exempt = exemptions.iter().zip(&met).map(|(exempt, met)| Expr::any([exempt.clone(), met.clone()]));
        let with_exemptions = Expr::all(met_or_exempt);
        if !has_branches {
            return with_exemptions;
        }
        if units.iter().all(|unit| unit.branch.is_some()) {
            met_or_absent.push(Expr::any(met));
        }
        let without_exemptions = Expr::all(met_or_absent);
        if backing.has_exemptions() { Expr::any([with_exemptions, without_exemptions]) } else { without_exemptions }
    }

    /// Returns the unit on the row of a group that has at most one of its people.
    pub fn carry(&mut self, unit: &PrivacyUnit, certain: &Expr) -> PrivacyUnit {
        let mut carried = unit.clone();
        for contribution in &mut carried.contributions {
            let rows = Expr::all([contribution.counts.clone(), certain.clone()]);
            if matches!(contribution.multiplicity, Multiplicity::Owner) {
                *contribution = self.owner_among(&rows);
                continue;
            }
            for part in &mut contribution.identity {
                *part = self.greatest(part, &rows);
            }
            contribution.counts = Expr::all(contribution.identity.iter().map(Expr::is_present));
        }
        carried.branch = match &unit.branch {
            Some(branch) if self.output != CounterOutput::Totals => Some(self.any(branch)),
            // A total for one person also tells in which branches of a union that person is missing.
            _ => None,
        };
        carried
    }

    /// Returns the unit on the row of a group that has several of its people. `identity` tells the groups apart, and
    /// `is_unique` says whether no two rows agree in some values.
    pub fn summarise(
        &mut self,
        unit: &PrivacyUnit,
        certain: &Expr,
        identity: &[Expr],
        is_unique: impl Fn(&[Expr]) -> bool,
    ) -> PrivacyUnit {
        let mut contributions = Vec::new();
        for contribution in &unit.contributions {
            let rows = Expr::all([contribution.counts.clone(), certain.clone()]);
            contributions.push(match &contribution.multiplicity {
                Multiplicity::Enough { is_exempt } => {
                    let has_met = |is_exempt: &Expr| self.any(&Expr::all([rows.clone(), is_exempt.is_not_true()]));
                    let is_exempt = is_exempt.as_ref().map(has_met).map(|has_met| has_met.negated());
                    Contribution::enough(self.any(&rows), is_exempt)
                }
                Multiplicity::Owner => self.owner_among(&rows),
                Multiplicity::One | Multiplicity::Many { .. } => {
                    let multiplicity = self.multiplicity_of(contribution, &rows, is_unique(&contribution.identity));
                    Contribution { counts: self.any(&Expr::TRUE), identity: identity.to_vec(), multiplicity }
                }
            });
        }
        // A key that has no match tells of every branch of a union.
        let branch = unit.branch.as_ref().map(|branch| Expr::any([self.any(branch), self.any(&Expr::TRUE).negated()]));
        unit.with_contributions(contributions, branch)
    }

    /// Returns an owner's contribution to a group, given its `rows`. The first term shows that `NOT EXISTS` has none.
    fn owner_among(&mut self, rows: &Expr) -> Contribution {
        Contribution::owner(Expr::all([self.any(&Expr::TRUE), self.any(rows)]))
    }

    /// Returns how many people a group stands for. Each person counts as the own of just one group: the one with the
    /// least keys.
    fn multiplicity_of(&mut self, contribution: &Contribution, rows: &Expr, is_unique: bool) -> Multiplicity {
        let mut weight = Expr::integer(1);
        let mut largest = None;
        let mut sample = None;
        if let Multiplicity::Many { own, all, sample: own_sample } = &contribution.multiplicity {
            weight = own.clone();
            largest = Some(all).filter(|all| *all != own);
            sample = own_sample.as_ref();
        } else if !is_unique && let [only] = &contribution.identity[..] {
            sample = Some(only);
        }
        let sum = Aggregate::of(Reducer::Count, weight).filtered(rows.clone());
        let mut first = Expr::TRUE;
        let mut first_in_group = Expr::TRUE;
        if !is_unique {
            first = is_first(&mut self.rows, self.names, contribution.identity.clone(), rows, &self.keys);
            first_in_group =
                is_first(&mut self.rows, self.names, [&contribution.identity[..], &self.keys].concat(), rows, &[]);
        }
        let own = self.add(sum.clone().filtered(first));
        let mut bounds = vec![self.add(sum.filtered(first_in_group))];
        if let Some(largest) = largest {
            bounds.push(self.greatest(largest, rows));
        }
        Multiplicity::Many { own, all: greatest_of(bounds), sample: sample.map(|sample| self.greatest(sample, rows)) }
    }
}

pub(super) fn greatest_of(mut values: Vec<Expr>) -> Expr {
    if values.len() == 1 { values.remove(0) } else { Expr::call(Func::Greatest, values) }
}
