//! What the schema and the query's filters say of the values in a plan's rows.

use std::collections::BTreeSet;

use num_bigint::BigInt;
use orq_catalog::{Encoding, MICROS_PER_DAY, Schema, SqlType};
use orq_circuit::Graph;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::logical::{ColumnSet, Constant, Expr, Func, JoinKind, Limit, Plan, Reducer, power_of_ten};
use crate::value::folded;

/// Values other than NULL. Numbers are [`canonical`], so no value stands twice.
pub(super) type Values = BTreeSet<Constant>;

/// Lists and limits bind an expression wherever it is not NULL.
#[derive(Default)]
pub(super) struct Restrictions {
    pub listed: FxHashMap<Expr, Values>,
    pub excluded: Vec<(Expr, Constant)>,
    pub limits: Vec<(Expr, Limit)>,
    pub never_null: FxHashSet<Expr>,
    /// An outer join may make these columns NULL, whatever they are defined as.
    pub optional: ColumnSet,
}

/// Writes a number without zeros at the end of its fraction.
pub(super) fn canonical(constant: Constant) -> Constant {
    let Constant::Number(mut units, mut scale) = constant else { return constant };
    while scale > 0 && &units % 10 == BigInt::ZERO {
        units /= 10;
        scale -= 1;
    }
    Constant::Number(units, scale)
}

impl Restrictions {
    pub fn of(plan: &Plan, schema: &Schema) -> Restrictions {
        let mut all = Restrictions::default();
        for (side, input) in plan.inputs().into_iter().enumerate() {
            let mut below = Restrictions::of(input, schema);
            match plan {
                Plan::Join { kind: JoinKind::Full, .. } => below.make_optional(&input.outputs()),
                Plan::Join { kind: JoinKind::Left, .. } if side == 1 => below.make_optional(&input.outputs()),
                // A subquery's filters say nothing of the outer rows.
                Plan::GroupJoin { .. } if side == 1 => below.keep_only_columns_of(input),
                // A grouping without keys gives its row even where they fail.
                Plan::Union { .. } | Plan::Aggregate { .. } => below.keep_only_columns_of(input),
                _ => {}
            }
            all.merge(below);
        }
        match plan {
            Plan::Scan { table, columns, .. } => {
                for &(id, position) in columns {
                    all.add_stored(id.into(), &schema.tables[*table].columns[position]);
                }
            }
            Plan::Filter { conditions, .. } | Plan::Join { kind: JoinKind::Inner, on: conditions, .. } => {
                for condition in conditions {
                    all.add_condition(condition);
                }
            }
            Plan::Aggregate { aggregates, .. } | Plan::GroupJoin { aggregates, .. } => {
                let counts = aggregates.iter().filter(|(_, aggregate)| aggregate.reducer == Reducer::Count);
                all.never_null.extend(counts.map(|(id, _)| Expr::from(*id)));
            }
            _ => {}
        }
        all
    }

    fn merge(&mut self, other: Restrictions) {
        self.listed.extend(other.listed);
        self.excluded.extend(other.excluded);
        self.limits.extend(other.limits);
        self.never_null.extend(other.never_null);
        self.optional.extend(other.optional);
    }

    fn retain(&mut self, stays: impl Fn(&Expr) -> bool) {
        self.listed.retain(|expr, _| stays(expr));
        self.excluded.retain(|(expr, _)| stays(expr));
        self.limits.retain(|(expr, _)| stays(expr));
        self.never_null.retain(&stays);
    }

    fn keep_only_columns_of(&mut self, plan: &Plan) {
        let outer = plan.clone().outer_columns();
        self.retain(|expr| expr.avoids(&outer));
    }

    /// Keeps what still holds once these columns may all be NULL.
    fn make_optional(&mut self, columns: &ColumnSet) {
        self.retain(|expr| expr.with_nulls(columns) == Expr::NULL);
        self.never_null.clear();
        self.optional.extend(columns);
    }

    fn add_stored(&mut self, column: Expr, definition: &orq_catalog::Column) {
        let constant = |units: i128| match definition.ty {
            SqlType::Boolean => Constant::Boolean(units == 1),
            ty => canonical(Constant::Number(units.into(), ty.scale())),
        };
        let listed = match &definition.encoding {
            Encoding::Texts(texts) => Some(texts.iter().cloned().map(Constant::Text).collect()),
            Encoding::Numbers(list) => Some(list.iter().copied().map(constant).collect()),
            Encoding::Range { low, high } if definition.ty == SqlType::Boolean => {
                Some((*low..=*high).map(constant).collect())
            }
            Encoding::Range { .. } | Encoding::Text { .. } => None,
        };
        if let Some(listed) = listed {
            self.listed.insert(column.clone(), listed);
        }
        if !definition.nullable {
            self.never_null.insert(column);
        }
    }

    fn add_condition(&mut self, condition: &Expr) {
        for column in condition.columns() {
            if condition.with_nulls(&ColumnSet::from([column])).as_condition() == Expr::FALSE {
                self.never_null.insert(column.into());
            }
        }
        for (subject, limit) in limits_in(condition) {
            self.never_null.insert(subject.clone());
            self.limits.push((subject, limit));
        }
        if let Some((Func::Not, [inner])) = condition.as_call()
            && let Some((subject, value)) = compared_for_equality(inner)
        {
            self.excluded.push((subject, value));
        }
        self.add_list(condition);
    }

    /// Takes a condition that is an `OR` of equalities of one value with constants, and perhaps a test for NULL.
    fn add_list(&mut self, condition: &Expr) {
        let mut subjects = Vec::new();
        let mut values = Values::new();
        let mut lets_null_pass = false;
        for term in condition.terms(Func::Or) {
            if let Some((subject, value)) = compared_for_equality(&term) {
                subjects.push(subject);
                values.insert(value);
            } else if let Some((Func::IsNull, [subject])) = term.as_call() {
                subjects.push(subject.clone());
                lets_null_pass = true;
            } else if let Some(column) = term.as_column().or(term.negated().as_column()) {
                subjects.push(column.into());
                values.insert(Constant::Boolean(term.as_column().is_some()));
            } else {
                return;
            }
        }
        subjects.dedup();
        let [subject] = &subjects[..] else { return };
        if let Some(known) = self.listed.get(subject) {
            values = &values & known;
        }
        self.listed.insert(subject.clone(), values);
        if !lets_null_pass {
            self.never_null.insert(subject.clone());
        }
    }
}

fn value_of(expr: &Expr) -> Option<Constant> {
    let value = if expr.is_constant() { folded(&Graph::new(0, 1), expr)? } else { return None };
    (value != Constant::Null).then(|| canonical(value))
}

fn compared_for_equality(term: &Expr) -> Option<(Expr, Constant)> {
    let (Func::Equal, [a, b]) = term.as_call()? else { return None };
    match value_of(b) {
        Some(value) => Some((a.clone(), value)),
        None => Some((b.clone(), value_of(a)?)),
    }
}

/// Returns the limits that hold where the condition is true.
pub(super) fn limits_in(condition: &Expr) -> Vec<(Expr, Limit)> {
    condition.terms(Func::And).iter().filter_map(limit_of).collect()
}

fn limit_of(term: &Expr) -> Option<(Expr, Limit)> {
    let (comparison, is_strict) = match term.as_call()? {
        (Func::Not, [inner]) => (inner, false),
        _ => (term, true),
    };
    let (Func::Less, [lesser, greater]) = comparison.as_call()? else { return None };
    let (mut subject, value, is_upper) = match value_of(greater) {
        Some(value) => (lesser, value, is_strict),
        None => (greater, value_of(lesser)?, !is_strict),
    };
    let Constant::Number(numerator, scale) = value else { return None };
    let mut denominator = power_of_ten(scale);
    if let Some((Func::Midnight, [day])) = subject.as_call() {
        subject = day;
        denominator *= MICROS_PER_DAY;
    }
    Some((subject.clone(), Limit { numerator, denominator, is_upper, is_strict }))
}
