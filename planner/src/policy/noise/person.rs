//! What is known of a relation in which each row belongs to one person.

use orq_catalog::{Schema, SqlType};
use orq_meter::spend;

use crate::logical::{ColumnId, ColumnSet, Expr, Func, Plan, RangeAnalysis};

/// Each row depends on the protected rows of one person, and on no others. A row in which a part of the person is
/// NULL belongs to nobody, and depends on no protected row.
#[derive(Clone)]
pub(super) struct Personal {
    /// A person is one value of all parts.
    pub parts: Vec<PersonPart>,
    /// No person has two rows. Only the size of the noise rests on this, since a cap enforces it.
    pub has_one_row_each: bool,
    /// A person may have rows here and none in any protected table. Removing that person then changes rows.
    pub may_outlive: bool,
}

/// One of the columns that name a person, with the expressions that are known to repeat it.
#[derive(Clone)]
pub(super) struct PersonPart {
    /// The relation has the part in this column of its own.
    pub column: ColumnId,
    pub ty: SqlType,
    /// These are the same as the part on every row. They may be columns of an enclosing query.
    pub same: Vec<Expr>,
    /// These are the same as the part, or NULL.
    pub same_or_null: Vec<Expr>,
}

/// Two values that are equal, and so not NULL, on the rows that matter.
#[derive(Clone)]
pub(super) struct Equality([Expr; 2]);

/// Returns the equalities among conditions that must all be true.
pub(super) fn equalities_in(conditions: &[Expr]) -> Vec<Equality> {
    let mut equalities = Vec::new();
    for term in conditions.iter().flat_map(|condition| condition.terms(Func::And)) {
        if let Some((Func::Equal, [a, b])) = term.as_call() {
            equalities.push(Equality([a.clone(), b.clone()]));
        }
    }
    equalities
}

/// Takes the casts that change no number off both sides of each equality, so that it is one of plain columns.
pub(super) fn without_idle_casts(plan: Plan, schema: &Schema) -> Plan {
    let ranges = RangeAnalysis::of_plan(&plan, schema);
    let plain = |side: &Expr| match side.as_call() {
        Some((Func::Round { digits, .. }, [value]))
            if ranges.of(value).is_some_and(|range| i64::from(range.scale) <= i64::from(digits)) =>
        {
            value.clone()
        }
        _ => side.clone(),
    };
    let mut simplify = |expr: &Expr| {
        expr.replace(&mut |part| match part.as_call()? {
            (Func::Equal, [a, b]) => Some(plain(a).with(Func::Equal, &plain(b))),
            _ => None,
        })
    };
    plan.rewrite(&mut |plan| match plan {
        Plan::Filter { .. } | Plan::Join { .. } => plan.map_exprs(&mut simplify),
        _ => plan,
    })
}

/// Returns the values of one side that these equalities tie to something outside it.
pub(super) fn equated(equalities: &[Equality], side: &ColumnSet) -> Vec<Expr> {
    let mut values = Vec::new();
    for Equality([a, b]) in equalities {
        for (own, other) in [(a, b), (b, a)] {
            if own.within(side) && other.avoids(side) {
                values.push(own.clone());
            }
        }
    }
    values
}

impl PersonPart {
    pub fn new(column: ColumnId, ty: SqlType) -> PersonPart {
        PersonPart { column, ty, same: vec![column.into()], same_or_null: Vec::new() }
    }

    pub fn is_repeated_by(&self, expr: &Expr) -> bool {
        spend(self.same.len() + self.same_or_null.len());
        self.same.contains(expr) || self.same_or_null.contains(expr)
    }

    /// Records that the column holds the value of `expr`, which may repeat `source`.
    pub fn learn_copy(&mut self, column: ColumnId, expr: &Expr, source: &PersonPart) {
        if source.same.contains(expr) {
            self.same.push(column.into());
        } else if source.same_or_null.contains(expr) {
            self.same_or_null.push(column.into());
        }
    }

    /// Returns a column among these that is the same as the part.
    pub fn column_among(&self, columns: &ColumnSet) -> Option<ColumnId> {
        self.same.iter().filter_map(Expr::as_column).find(|column| columns.contains(column))
    }

    /// Takes on what another part's side knows, after an outer join that may fill that side with NULLs.
    pub fn learn_of_optional(&mut self, other: &PersonPart, side: &ColumnSet) {
        let repeats = other.same.iter().chain(&other.same_or_null);
        self.same_or_null.extend(repeats.filter(|expr| expr.with_nulls(side) == Expr::NULL).cloned());
    }

    /// Follows the equalities from whatever repeats the part to plain columns.
    fn follow(&mut self, equalities: &[Equality]) {
        let mut has_grown = true;
        while has_grown {
            has_grown = false;
            for Equality([a, b]) in equalities {
                if !self.is_repeated_by(a) && !self.is_repeated_by(b) {
                    continue;
                }
                for value in [a, b] {
                    if (value.as_column().is_some() || self.is_repeated_by(value)) && !self.same.contains(value) {
                        self.same.push(value.clone());
                        has_grown = true;
                    }
                }
            }
        }
    }
}

impl Personal {
    pub fn person(&self) -> Vec<Expr> {
        self.parts.iter().map(|part| part.column.into()).collect()
    }

    /// Returns what is known of the rows on which these equalities hold.
    pub fn given(mut self, equalities: &[Equality]) -> Personal {
        for part in &mut self.parts {
            part.follow(equalities);
        }
        self
    }

    /// Whether rows that agree in these values belong to the same person.
    pub fn is_fixed_by(&self, values: &[Expr]) -> bool {
        self.parts.iter().all(|part| values.iter().any(|value| part.same.contains(value)))
    }

    /// Whether these values name the person wherever they are not NULL, and hold nothing else.
    pub fn is_named_by(&self, values: &[Expr]) -> bool {
        self.parts.iter().all(|part| values.iter().any(|value| part.is_repeated_by(value)))
            && values.iter().all(|value| self.parts.iter().any(|part| part.is_repeated_by(value)))
    }

    /// Returns what is known of a pair of rows, one of each relation, if no pair is of two people.
    pub fn paired_with(&self, other: &Personal) -> Option<Personal> {
        if self.parts.len() != other.parts.len() {
            return None;
        }
        let mut paired = self.clone();
        for (ours, theirs) in paired.parts.iter_mut().zip(&other.parts) {
            if theirs.same.iter().any(|expr| ours.same.contains(expr)) {
                ours.same.extend(Vec::from_iter(theirs.same.iter().filter(|expr| !ours.same.contains(expr)).cloned()));
            } else if theirs.same.iter().any(|expr| ours.same_or_null.contains(expr)) {
                // Where that value is NULL, the other row belongs to nobody.
                ours.same_or_null.extend(theirs.same.iter().cloned());
            } else {
                return None;
            }
            ours.same_or_null.extend(theirs.same_or_null.iter().cloned());
        }
        paired.has_one_row_each &= other.has_one_row_each;
        paired.may_outlive &= other.may_outlive;
        Some(paired)
    }

    /// Whether the people of both relations can stand in the same columns.
    pub fn is_named_like(&self, other: &Personal) -> bool {
        let are_alike =
            |a: SqlType, b: SqlType| a == b || (a.is_text() && b.is_text()) || (a.is_numeric() && b.is_numeric());
        self.parts.len() == other.parts.len() && self.parts.iter().zip(&other.parts).all(|(a, b)| are_alike(a.ty, b.ty))
    }
}
