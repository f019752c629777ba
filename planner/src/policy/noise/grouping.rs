//! Reads what a grouping across people asks for, and refuses what has no mechanism.

use orq_catalog::SqlError;

use super::bounds::Bounded;
use super::domain::public_groups;
use super::proof::AcrossPeople;
use super::terms::Terms;
use crate::logical::{Aggregate, ColumnId, Constant, Estimate, Expr, Func, Names, Plan, RangeAnalysis, Reducer};

/// A grouping with all that its mechanism must know.
#[derive(Clone)]
pub(super) struct NoisyGrouping {
    pub person: Vec<Expr>,
    /// At most so many rows of a person count.
    pub max_rows: u32,
    /// Removing a person may change its rows, which is as much as removing some and adding others.
    pub may_outlive: bool,
    pub keys: Vec<(ColumnId, Expr)>,
    /// These are all groups, if the keys have a public domain. Without keys there is one, which has no values.
    pub domain: Option<Vec<Vec<Constant>>>,
    pub cells: Vec<Cell>,
}

/// One statistic of each group.
#[derive(Clone)]
pub(super) struct Cell {
    pub column: ColumnId,
    pub filter: Expr,
    pub statistic: Statistic,
}

#[derive(Clone)]
pub(super) enum Statistic {
    Rows,
    People,
    Sum(Bounded),
    Mean { value: Bounded, digits: u32 },
    Variance { value: Bounded, is_of_sample: bool },
    Quantile { value: Bounded, fraction: u32 },
}

impl NoisyGrouping {
    pub fn new(grouping: &mut AcrossPeople, names: &Names, terms: &Terms<'_>) -> Result<NoisyGrouping, SqlError> {
        let AcrossPeople { input, people, keys, aggregates, .. } = grouping;
        let own = keys.iter().map(|(_, key)| key).chain(aggregates.iter().flat_map(|(_, aggregate)| aggregate.exprs()));
        if let Some(step) =
            own.into_iter().find_map(|expr| fallible_step(expr, names)).or_else(|| fallible_step_in(input, names))
        {
            let why = format!("{step} could fail, which no noise would hide");
            return Err(terms.refusal(why, "use TRY_CAST, or bound the value with least and greatest"));
        }
        let ranges = RangeAnalysis::of_declared(input, terms.schema, Vec::new());
        let mut cells = Vec::new();
        for (column, aggregate) in aggregates.iter() {
            let Reducer::Noisy(estimate) = aggregate.reducer else {
                return Err(no_mechanism(*column, aggregate, names, terms));
            };
            let mut filter = aggregate.filter.clone();
            let value = || {
                Bounded::of(&aggregate.argument, input, &ranges, terms)
                    .ok_or_else(|| unbounded(aggregate, names, terms))
            };
            let statistic = match estimate {
                Estimate::Count if aggregate.distinct.is_empty() => Statistic::Rows,
                Estimate::Count if people.is_named_by(&aggregate.distinct) => {
                    filter = Expr::all(aggregate.distinct.iter().map(Expr::is_present).chain([filter]));
                    Statistic::People
                }
                Estimate::Count => {
                    let why = format!("{} counts other values than people", names.describe_aggregate(aggregate));
                    let help = format!(
                        "count DISTINCT {}, or GROUP BY those values and count each group",
                        terms.person_names()
                    );
                    return Err(terms.refusal(why, help));
                }
                Estimate::Sum => Statistic::Sum(value()?),
                Estimate::Mean { digits } => Statistic::Mean { value: value()?, digits },
                Estimate::Variance { is_of_sample } => Statistic::Variance { value: value()?, is_of_sample },
                Estimate::Quantile { fraction } => Statistic::Quantile { value: value()?, fraction },
            };
            cells.push(Cell { column: *column, filter, statistic });
        }
        let key_exprs = Vec::from_iter(keys.iter().map(|(_, key)| key.clone()));
        let mut noisy = NoisyGrouping {
            person: people.person(),
            max_rows: if people.has_one_row_each { 1 } else { terms.max_rows },
            may_outlive: people.may_outlive,
            keys: keys.clone(),
            domain: public_groups(input, &key_exprs, terms.schema),
            cells,
        };
        if noisy.counts_only_people() {
            noisy.max_rows = noisy.groups_of_a_person();
        }
        Ok(noisy)
    }

    /// Each cell takes one share of the query's epsilon, and so does the selection of groups.
    pub fn shares(&self) -> usize {
        self.cells.len() + usize::from(self.domain.is_none())
    }

    /// Whether no cell depends on how many rows a person has in a group.
    pub fn counts_only_people(&self) -> bool {
        self.cells.iter().all(|cell| matches!(cell.statistic, Statistic::People))
    }

    /// One person's rows lie in at most so many groups.
    pub fn groups_of_a_person(&self) -> u32 {
        let groups = self.domain.as_ref().map_or(usize::MAX, Vec::len);
        u32::try_from(groups).unwrap_or(u32::MAX).clamp(1, self.max_rows)
    }

    /// Returns how many rows or groups differ between two neighbouring tables, if a person has at most `own` of them.
    pub fn changed(&self, own: u32) -> u64 {
        u64::from(own) * if self.may_outlive { 2 } else { 1 }
    }
}

fn fallible_step_in(plan: &mut Plan, names: &Names) -> Option<String> {
    let own = plan.exprs_mut().into_iter().find_map(|expr| fallible_step(expr, names));
    own.or_else(|| plan.inputs_mut().into_iter().find_map(|input| fallible_step_in(input, names)))
}

/// Describes a step of the expression that could fail by the types and `CHECK`s.
fn fallible_step(expr: &Expr, names: &Names) -> Option<String> {
    match expr.as_call().filter(|_| expr.has_fallible_step())? {
        (Func::Fit(step), [operand, ..]) | (Func::Checked(step), [_, operand]) => {
            Some(names.describe_step(step, operand))
        }
        (_, args) => args.iter().find_map(|arg| fallible_step(arg, names)),
    }
}

fn unbounded(aggregate: &Aggregate, names: &Names, terms: &Terms<'_>) -> SqlError {
    let value = names.describe(&aggregate.argument);
    let why =
        format!("{} has no bounds, so one person could move it by any amount", names.describe_aggregate(aggregate));
    let help = format!(
        "write least(greatest({value}, LOW), HIGH) in the query, or have the schema bound each number in it with \
         CHECK (... BETWEEN LOW AND HIGH); a type is no bound"
    );
    terms.refusal(why, help)
}

fn no_mechanism(column: ColumnId, aggregate: &Aggregate, names: &Names, terms: &Terms<'_>) -> SqlError {
    let Some(call) = names.calls(column).first() else {
        let why = "INTERSECT or EXCEPT compares the rows of different people";
        return terms.refusal(why, "select the person's columns too, or use EXISTS on the person");
    };
    let function = call.function.as_str();
    let (why, help) = match function {
        "min" | "max" | "any_value" => (
            format!("{function} gives one person's value"),
            "take percentile_cont(0.05) or percentile_cont(0.95) WITHIN GROUP (ORDER BY the value)",
        ),
        "bool_and" | "bool_or" | "every" => {
            (format!("one person can decide {function}"), "count the rows with FILTER (WHERE the condition)")
        }
        "mode" => ("one person can decide a mode".to_owned(), "GROUP BY the value, ORDER BY count(*) DESC and LIMIT 1"),
        "median" | "percentile_cont" | "percentile_disc" => {
            (format!("this {function} has no noisy form"), "take a fraction between 0 and 1, of a number or a date")
        }
        _ if !aggregate.distinct.is_empty() => {
            (format!("{function}(DISTINCT ...) compares the values of different people"), "leave DISTINCT out")
        }
        _ => (
            format!("this {function} has no noisy form"),
            "write it with count, sum, avg and variances of bounded numbers",
        ),
    };
    terms.refusal(why, help)
}
