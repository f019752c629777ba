//! Translates the planner's expressions into a database's SQL. Whatever might have another value there gives `None`.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use orq_catalog::{Column, Encoding, SqlType, Table};
use orq_planner::{Aggregate, Constant, Expr, Func, Reducer};

use super::canonical::CanonicalColumn;
use super::dialect::Dialect;

/// Databases limit the depth of an expression.
const MAX_EXPR_SIZE: usize = 500;

/// This character stands on both sides of a parameter's index until the statement is complete. No name holds it.
const MARK: char = '\0';

#[derive(Clone, PartialEq)]
pub(crate) enum TermType {
    /// A count of `10^-scale`, whose magnitude is at most `bound`.
    Number {
        scale: u32,
        bound: BigInt,
    },
    Text,
    Boolean,
    Null,
}

impl TermType {
    /// Returns the type that holds the values of both. Two numbers must have the same scale.
    fn union(self, other: TermType) -> Option<TermType> {
        match (self, other) {
            (TermType::Null, ty) | (ty, TermType::Null) => Some(ty),
            (TermType::Number { bound: first, .. }, TermType::Number { bound: second, scale }) => {
                Some(TermType::Number { scale, bound: first.max(second) })
            }
            (first, second) if first == second => Some(first),
            _ => None,
        }
    }
}

/// An expression in the database's SQL, with its type.
pub(crate) struct Term {
    pub sql: String,
    pub ty: TermType,
}

pub(crate) struct Statement<'a> {
    pub sql: String,
    pub parameters: Vec<&'a str>,
}

/// An output of a grouping.
pub(crate) struct GroupedTerm {
    /// What a subquery computes for each row.
    pub argument: String,
    /// What the query around it makes of that for each group.
    pub result: Term,
}

/// Translates the expressions of one statement, and collects their parameters.
pub(crate) struct Renderer<'a> {
    dialect: Dialect,
    table: &'a Table,
    /// The table's number of rows bounds its sums.
    rows: usize,
    /// The keys are the columns' positions in the table.
    columns: &'a BTreeMap<usize, CanonicalColumn>,
    /// The values that are bound so far, some of which the statement may never use.
    values: Vec<String>,
}

impl<'a> Renderer<'a> {
    pub fn new(dialect: Dialect, table: &'a Table, rows: usize, columns: &'a BTreeMap<usize, CanonicalColumn>) -> Self {
        Self { dialect, table, rows, columns, values: Vec::new() }
    }

    pub fn bound_values(&self) -> usize {
        self.values.len()
    }

    /// Completes a statement: each marked index becomes a placeholder, and its value a parameter.
    pub fn finish(&self, marked: &str) -> Statement<'_> {
        let mut sql = String::new();
        let mut parameters = Vec::new();
        for (at, piece) in marked.split(MARK).enumerate() {
            let is_between_marks = at % 2 == 1;
            let index: Option<usize> = if is_between_marks { piece.parse().ok() } else { None };
            match index.and_then(|index| self.values.get(index)) {
                Some(value) => {
                    parameters.push(value.as_str());
                    sql += &self.dialect.parameter(parameters.len());
                }
                None => sql += piece,
            }
        }
        Statement { sql, parameters }
    }

    fn bind(&mut self, value: &dyn ToString) -> String {
        self.values.push(value.to_string());
        format!("{MARK}{}{MARK}", self.values.len() - 1)
    }

    fn whole(&mut self, units: &dyn ToString) -> String {
        self.dialect.literal(&self.bind(units), &units.to_string())
    }

    fn text(&mut self, text: &str) -> String {
        let parameter = self.bind(&self.dialect.encoded(text));
        self.dialect.decoded(&parameter)
    }

    /// Returns the condition that the column at this position has a value, and one that the schema allows.
    pub fn is_allowed(&mut self, position: usize) -> String {
        let Column { encoding, .. } = &self.table.columns[position];
        let CanonicalColumn { value, is_exact } = &self.columns[&position];
        let among = |list: Vec<String>| {
            if list.is_empty() { "1 = 0".into() } else { format!("{value} IN ({})", list.join(", ")) }
        };
        let within = match encoding {
            Encoding::Range { low, high } => format!("{value} BETWEEN {} AND {}", self.whole(low), self.whole(high)),
            Encoding::Numbers(list) => among(list.iter().map(|units| self.whole(units)).collect()),
            Encoding::Texts(list) => among(list.iter().map(|text| self.text(text)).collect()),
            Encoding::Text { max_bytes } => self.dialect.fits(value, *max_bytes),
        };
        format!("({is_exact} AND {within})")
    }

    /// Returns a numeric term, unless the database might not compute it exactly.
    fn number(&self, sql: String, scale: u32, bound: BigInt) -> Option<Term> {
        if bound.bits() > self.dialect.exact_bits() {
            return None;
        }
        Some(Term { sql, ty: TermType::Number { scale, bound } })
    }

    fn arithmetic(&self, operands: &[String], operator: &str, scale: u32, bound: BigInt) -> Option<Term> {
        let operands = Vec::from_iter(operands.iter().map(|sql| self.dialect.widened(sql, bound.bits())));
        self.number(format!("({})", operands.join(operator)), scale, bound)
    }

    fn column(&self, position: usize) -> Option<Term> {
        let column = self.table.columns.get(position)?;
        let value = &self.columns.get(&position)?.value;
        let ends = match &column.encoding {
            _ if column.ty == SqlType::Boolean => {
                return Some(Term { sql: format!("({value} = 1)"), ty: TermType::Boolean });
            }
            Encoding::Texts(_) | Encoding::Text { .. } => return Some(Term { sql: value.clone(), ty: TermType::Text }),
            Encoding::Range { low, high } => &[*low, *high][..],
            Encoding::Numbers(list) => list,
        };
        let bound = ends.iter().map(|units| units.unsigned_abs()).max().unwrap_or(0).into();
        Some(Term { sql: value.clone(), ty: TermType::Number { scale: column.ty.scale(), bound } })
    }

    fn constant(&mut self, constant: &Constant) -> Option<Term> {
        match constant {
            Constant::Null => Some(Term { sql: "NULL".into(), ty: TermType::Null }),
            Constant::Boolean(truth) => {
                Some(Term { sql: format!("(1 = {})", u8::from(*truth)), ty: TermType::Boolean })
            }
            Constant::Number(units, scale) => {
                let sql = self.whole(units);
                self.number(sql, *scale, units.magnitude().clone().into())
            }
            Constant::Text(text) if text.contains('\0') => None,
            Constant::Text(text) => Some(Term { sql: self.text(text), ty: TermType::Text }),
        }
    }

    /// Translates expressions into one common type, and returns their SQL and that type. Numbers get the finest scale.
    fn unify(&mut self, exprs: &[&Expr]) -> Option<(Vec<String>, TermType)> {
        let mut terms = Vec::new();
        let mut finest_scale = 0;
        for expr in exprs {
            let term = self.term(expr)?;
            if let TermType::Number { scale, .. } = term.ty {
                finest_scale = finest_scale.max(scale);
            }
            terms.push(term);
        }
        let mut operands = Vec::new();
        let mut common = TermType::Null;
        for term in terms {
            let term = self.rescale(term, finest_scale)?;
            common = common.union(term.ty)?;
            operands.push(term.sql);
        }
        if common == TermType::Null { None } else { Some((operands, common)) }
    }

    /// Brings a number to a finer scale, and leaves any other term as it is.
    fn rescale(&mut self, term: Term, finer_scale: u32) -> Option<Term> {
        match term.ty {
            TermType::Number { scale, bound } if scale < finer_scale => {
                let factor = BigInt::from(10).pow(finer_scale - scale);
                let literal = self.constant(&Constant::Number(factor.clone(), 0))?;
                self.arithmetic(&[term.sql, literal.sql], " * ", finer_scale, bound * factor)
            }
            _ => Some(term),
        }
    }

    fn comparison(&mut self, left: &Expr, operator: &str, right: &Expr) -> Option<String> {
        let (operands, _) = self.unify(&[left, right])?;
        Some(operands.join(operator))
    }

    pub fn condition(&mut self, expr: &Expr) -> Option<String> {
        let Term { sql, ty } = self.term(expr)?;
        match ty {
            TermType::Boolean => Some(sql),
            TermType::Null => Some("(1 = NULL)".into()),
            TermType::Number { .. } | TermType::Text => None,
        }
    }

    fn term(&mut self, expr: &Expr) -> Option<Term> {
        let (func, args) = match expr {
            Expr::Column(column) => return self.column(column.0 as usize),
            Expr::Constant(constant) => return self.constant(constant),
            Expr::Call(_) if expr.size() > MAX_EXPR_SIZE => return None,
            Expr::Call(_) => expr.as_call()?,
        };
        let boolean = |sql: String| Some(Term { sql: format!("({sql})"), ty: TermType::Boolean });
        match (func, args) {
            (Func::And | Func::Or, [_, ..]) => {
                let terms: Vec<String> = args.iter().map(|arg| self.condition(arg)).collect::<Option<_>>()?;
                boolean(terms.join(if func == Func::And { " AND " } else { " OR " }))
            }
            (Func::Not, [inner]) => boolean(format!("NOT {}", self.condition(inner)?)),
            (Func::IsTrue, [inner]) => boolean(format!("CASE WHEN {} THEN 1 ELSE 0 END = 1", self.condition(inner)?)),
            (Func::IsNull, [inner]) => boolean(format!("{} IS NULL", self.term(inner)?.sql)),
            (Func::Equal, [a, b]) => boolean(self.comparison(a, " = ", b)?),
            (Func::Less, [a, b]) => boolean(self.comparison(a, " < ", b)?),
            (Func::Add | Func::Subtract, [a, b]) => {
                let (terms, TermType::Number { scale, bound }) = self.unify(&[a, b])? else { return None };
                self.arithmetic(&terms, if func == Func::Add { " + " } else { " - " }, scale, bound * 2)
            }
            (Func::Multiply, [a, b]) => {
                let a = self.term(a)?;
                let b = self.term(b)?;
                let TermType::Number { scale: a_scale, bound: a_bound } = a.ty else { return None };
                let TermType::Number { scale: b_scale, bound: b_bound } = b.ty else { return None };
                self.arithmetic(&[a.sql, b.sql], " * ", a_scale + b_scale, a_bound * b_bound)
            }
            (Func::Coalesce, [_, _, ..]) => {
                let (terms, ty) = self.unify(&Vec::from_iter(args))?;
                Some(Term { sql: format!("coalesce({})", terms.join(", ")), ty })
            }
            (Func::Case, [branches @ .., default]) if !branches.is_empty() => {
                let (results, ty) = self.unify(&Vec::from_iter(branches.iter().skip(1).step_by(2).chain([default])))?;
                let mut sql = "CASE".to_owned();
                for (condition, result) in branches.iter().step_by(2).zip(&results) {
                    sql += &format!(" WHEN {} THEN {result}", self.condition(condition)?);
                }
                Some(Term { sql: format!("{sql} ELSE {} END", results.last()?), ty })
            }
            _ => None,
        }
    }

    /// Returns a term that can be grouped by, aggregated and fetched. A boolean becomes a number for that.
    fn value(&mut self, expr: &Expr) -> Option<Term> {
        let term = self.term(expr)?;
        match term.ty {
            TermType::Boolean => self.number(self.dialect.bit(&term.sql), 0, 1.into()),
            TermType::Null => None,
            TermType::Number { .. } | TermType::Text => Some(term),
        }
    }

    /// Translates a grouping's key. `name` is what the subquery calls it.
    pub fn key(&mut self, key: &Expr, name: &str) -> Option<GroupedTerm> {
        let Term { sql, ty } = self.value(key)?;
        Some(GroupedTerm { argument: sql, result: Term { sql: name.into(), ty } })
    }

    /// Translates an aggregate. `name` is what the subquery calls its argument.
    pub fn aggregate(&mut self, aggregate: &Aggregate, name: &str) -> Option<GroupedTerm> {
        let Term { sql, ty } = self.value(&aggregate.argument)?;
        if !aggregate.distinct.is_empty() {
            return None;
        }
        let argument = format!("CASE WHEN {} THEN {sql} END", self.condition(&aggregate.filter)?);
        let result = match (aggregate.reducer, ty) {
            (Reducer::Min, ty) => Term { sql: format!("min({name})"), ty },
            (Reducer::Max, ty) => Term { sql: format!("max({name})"), ty },
            (reducer @ (Reducer::Sum | Reducer::Count), TermType::Number { scale, bound }) => {
                let bound = bound * self.rows;
                let sum = format!("sum({})", self.dialect.widened(name, bound.bits()));
                let sql = if matches!(reducer, Reducer::Sum) { sum } else { format!("coalesce({sum}, 0)") };
                self.number(sql, scale, bound)?
            }
            _ => return None,
        };
        Some(GroupedTerm { argument, result })
    }
}
