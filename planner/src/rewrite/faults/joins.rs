//! Faults in joins.
//!
//! A condition that also kept the pairs on which it fails could no longer be matched by a sort. So a comparison
//! between two sides stays as it is, and a *probe* counts its faults: the same join without that comparison, which
//! only counts and so forms no pairs.

use orq_catalog::SqlError;

use super::expressions::{FaultTracker, Position};
use super::fault::{Fault, Faults, add_all, raised};
use crate::limits::MAX_OPERATORS;
use crate::logical::{ColumnId, ColumnSet, Expr, Func, JoinKind, Plan};

/// A join's conditions, in a form that cannot fail.
#[derive(Default)]
struct Conditions {
    terms: Vec<Expr>,
    /// The faults of the pairs that the terms keep.
    faults: Vec<Fault>,
    probes: Vec<Probe>,
}

/// The faults of one comparison, and the conditions on the pairs for which they count.
struct Probe {
    on: Vec<Expr>,
    faults: Vec<Fault>,
}

fn is_equality(term: &Expr) -> bool {
    matches!(term.as_call(), Some((Func::Equal | Func::Same, _)))
}

/// Whether the term compares values of different sides.
fn compares_sides(term: &Expr, sides: &[ColumnSet]) -> bool {
    match term.as_call() {
        Some((Func::Not, [inner])) => compares_sides(inner, sides),
        Some((Func::Equal | Func::Same | Func::Less, [a, b])) => {
            !a.is_constant() && !b.is_constant() && sides.iter().all(|side| a.avoids(side) || b.avoids(side))
        }
        _ => false,
    }
}

/// Returns the inner join of the tables, with each condition on the first join that has its columns.
fn joined(tables: Vec<Plan>, mut conditions: Vec<Expr>) -> Plan {
    let mut columns = ColumnSet::new();
    let mut all: Option<Plan> = None;
    for table in tables {
        columns.extend(table.outputs());
        all = Some(match all {
            Some(left) => {
                let on = conditions.extract_if(.., |condition| condition.within(&columns)).collect();
                left.join(JoinKind::Inner, table, on)
            }
            None => table,
        });
    }
    all.unwrap_or_default().filter(conditions)
}

fn check_size(operators: usize, probes: &[Probe]) -> Result<(), SqlError> {
    if operators.saturating_mul(probes.len() + 1) > MAX_OPERATORS {
        let message =
            format!("with the tests of its joins' keys, the query is over the limit of {MAX_OPERATORS} operators");
        return Err(SqlError::limit(message).help("write TRY_CAST in the joins' conditions"));
    }
    Ok(())
}

impl Faults {
    fn merged(mut self, other: Faults) -> Faults {
        add_all(&mut self.rows, other.rows);
        self.columns.extend(other.columns);
        self
    }

    fn add_to_columns(&mut self, columns: &ColumnSet, faults: &[Fault]) {
        if faults.is_empty() {
            return;
        }
        for &column in columns {
            add_all(self.columns.entry(column).or_default(), faults.to_vec());
        }
    }
}

impl FaultTracker<'_> {
    pub(super) fn join(&mut self, plan: &mut Plan) -> Result<Faults, SqlError> {
        match plan {
            Plan::Join { kind: JoinKind::Inner, .. } => self.inner_joins(plan),
            Plan::Join { kind, left, right, on } => self.outer_join(*kind, left, right, on),
            Plan::GroupJoin { left, right, on, aggregates } => {
                let mut faults = self.plan(left)?;
                let inner = self.plan(right)?;
                let mut of_matches = inner.rows.clone();
                let both = faults.clone().merged(inner);
                let conditions = self.conditions(on, &[left.outputs(), right.outputs()], &both)?;
                add_all(&mut of_matches, conditions.faults);
                *on = conditions.terms;

                let mut counts = Vec::new();
                let mut shared = self.probe_left(left, right, conditions.probes)?;
                add_all(&mut shared, self.counted(&of_matches, &mut counts));
                faults.columns.extend(self.aggregates(aggregates, &both, &shared, &mut counts)?);
                aggregates.extend(counts);
                Ok(faults)
            }
            _ => self.plan(plan),
        }
    }

    fn conditions(&mut self, on: &[Expr], sides: &[ColumnSet], known: &Faults) -> Result<Conditions, SqlError> {
        let mut conditions = Conditions::default();
        let mut comparisons = Vec::new();
        for term in on {
            let tracked = self.track(term, Position::Condition, known)?;
            if !tracked.faults.is_empty() && compares_sides(term, sides) {
                comparisons.push(tracked);
            } else {
                conditions.terms.push(tracked.or_failed());
                add_all(&mut conditions.faults, tracked.faults);
            }
        }
        comparisons.sort_by_key(|comparison| !is_equality(&comparison.value));
        for mut comparison in comparisons {
            // Without this key, the other conditions on both sides might need all pairs.
            let stays = |term: &&Expr| {
                !is_equality(&comparison.value) || is_equality(term) || sides.iter().any(|side| term.within(side))
            };
            let on = conditions.terms.iter().filter(stays).filter(|term| !term.may_fail()).cloned().collect();
            comparison.faults.retain(|fault| !conditions.probes.iter().any(|probe| probe.faults.contains(fault)));
            if !comparison.faults.is_empty() {
                conditions.probes.push(Probe { on, faults: comparison.faults });
            }
            conditions.terms.push(comparison.value);
        }
        Ok(conditions)
    }

    /// A row whose key fails joins nothing, so no later step could carry its fault. Each probe raises it at once, and
    /// joins the rest as a table of one row.
    fn inner_joins(&mut self, plan: &mut Plan) -> Result<Faults, SqlError> {
        let mut tables = Vec::new();
        let mut on = Vec::new();
        std::mem::take(plan).flatten(&mut tables, &mut on);
        let mut faults = Faults::default();
        for table in &mut tables {
            faults = faults.merged(self.plan(table)?);
        }
        let conditions = self.conditions(&on, &Vec::from_iter(tables.iter().map(Plan::outputs)), &faults)?;
        check_size(tables.iter().map(Plan::operators).sum(), &conditions.probes)?;
        add_all(&mut faults.rows, conditions.faults);
        let mut probes = Vec::new();
        for probe in conditions.probes {
            let mut counts = Vec::new();
            let counted = self.counted(&probe.faults, &mut counts);
            probes.push(raised(joined(tables.clone(), probe.on).aggregate(Vec::new(), counts), &counted));
        }
        tables.extend(probes);
        *plan = joined(tables, conditions.terms);
        Ok(faults)
    }

    /// Adds each probe's counts to the left rows, and gives their faults.
    fn probe_left(&mut self, left: &mut Plan, right: &Plan, probes: Vec<Probe>) -> Result<Vec<Fault>, SqlError> {
        check_size(left.operators() + right.operators(), &probes)?;
        let mut faults = Vec::new();
        for probe in probes {
            let mut counts = Vec::new();
            faults.extend(self.counted(&probe.faults, &mut counts));
            *left = std::mem::take(left).group_join(right.clone(), probe.on, counts);
        }
        Ok(faults)
    }

    /// Where a match is in doubt, so is whether the columns of a side that may be missing are NULL.
    fn outer_join(
        &mut self,
        kind: JoinKind,
        left: &mut Plan,
        right: &mut Plan,
        on: &mut Vec<Expr>,
    ) -> Result<Faults, SqlError> {
        let sides = [left.outputs(), right.outputs()];
        let mut of_left = self.plan(left)?;
        let mut of_right = self.plan(right)?;
        self.store(right, &mut of_right);
        let mut optional = sides[1].clone();
        let mut of_match = of_right.rows.clone();
        if kind == JoinKind::Full {
            self.store(left, &mut of_left);
            optional.extend(&sides[0]);
            add_all(&mut of_match, of_left.rows.clone());
        }
        let mut faults = of_left.merged(of_right);
        let conditions = self.conditions(on, &[left.outputs(), right.outputs()], &faults)?;
        *on = conditions.terms;
        add_all(&mut of_match, self.probe_left(left, right, conditions.probes)?);
        if !conditions.faults.is_empty() {
            let mut is_match = self.marker(right);
            if kind == JoinKind::Full {
                is_match = is_match.with(Func::And, &self.marker(left));
            }
            add_all(&mut of_match, conditions.faults.iter().map(|fault| fault.only_if(&is_match)));
        }
        faults.add_to_columns(&optional, &of_match);
        add_all(&mut faults.rows, of_match);
        Ok(faults)
    }

    /// Turns a side's faults into columns, which are NULL where the side has no row.
    fn store(&mut self, side: &mut Plan, faults: &mut Faults) {
        let mut columns: Vec<(ColumnId, Expr)> = Vec::new();
        for fault in faults.rows.iter_mut().chain(faults.columns.values_mut().flatten()) {
            let id = match columns.iter().find(|(_, known)| *known == fault.happened) {
                Some((id, _)) => *id,
                None => {
                    let id = self.names.fresh("fault");
                    columns.push((id, fault.happened.clone()));
                    id
                }
            };
            fault.happened = id.into();
        }
        *side = std::mem::take(side).extend(columns);
    }

    /// Returns a new column that is true where the side has a row.
    fn marker(&mut self, side: &mut Plan) -> Expr {
        let id = self.names.fresh("matches");
        *side = std::mem::take(side).extend(vec![(id, Expr::TRUE)]);
        id.into()
    }
}
