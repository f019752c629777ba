//! Spells the planner's expressions in a database's SQL. Whatever might have another value there gives `None`.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use orq_catalog::{Column, Encoding, SqlType, Table};
use orq_planner::{Aggregate, Constant, Expr, Func, Reducer};

use super::canonical::Spelled;
use super::dialect::Dialect;

/// Databases limit the depth of an expression.
const MAX_EXPR_SIZE: usize = 500;

/// Stands on both sides of a parameter's place, until the statement is complete. No name holds it.
const MARK: char = '\0';

#[derive(Clone, PartialEq)]
pub(crate) enum Type {
    /// Whole units, of at most this magnitude.
    Number {
        scale: u32,
        most: BigInt,
    },
    Text,
    Truth,
    Null,
}

pub(crate) struct Term {
    pub sql: String,
    pub ty: Type,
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

pub(crate) struct Renderer<'a> {
    pub dialect: Dialect,
    pub table: &'a Table,
    pub rows: usize,
    /// By their places in the table.
    pub columns: &'a BTreeMap<usize, Spelled>,
    pub values: Vec<String>,
}

impl Renderer<'_> {
    /// Numbers the parameters.
    pub fn finish(&self, marked: &str) -> Statement<'_> {
        let mut sql = String::new();
        let mut parameters = Vec::new();
        for (at, piece) in marked.split(MARK).enumerate() {
            match piece.parse().ok().filter(|_| at % 2 == 1).and_then(|place: usize| self.values.get(place)) {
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

    /// True of the rows in which the column has a value, and one that the schema allows.
    pub fn is_allowed(&mut self, place: usize) -> String {
        let Column { encoding, .. } = &self.table.columns[place];
        let Spelled { value, is_exact } = &self.columns[&place];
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

    /// A number that the database computes, unless it might not do so exactly.
    fn number(&self, sql: String, scale: u32, most: BigInt) -> Option<Term> {
        (most.bits() <= self.dialect.exact_bits()).then_some(Term { sql, ty: Type::Number { scale, most } })
    }

    fn arithmetic(&self, operands: &[String], operator: &str, scale: u32, most: BigInt) -> Option<Term> {
        let operands = Vec::from_iter(operands.iter().map(|sql| self.dialect.widened(sql, most.bits())));
        self.number(format!("({})", operands.join(operator)), scale, most)
    }

    fn column(&self, place: usize) -> Option<Term> {
        let column = self.table.columns.get(place)?;
        let value = &self.columns.get(&place)?.value;
        let ends = match &column.encoding {
            _ if column.ty == SqlType::Boolean => return Some(Term { sql: format!("({value} = 1)"), ty: Type::Truth }),
            Encoding::Texts(_) | Encoding::Text { .. } => return Some(Term { sql: value.clone(), ty: Type::Text }),
            Encoding::Range { low, high } => &[*low, *high][..],
            Encoding::Numbers(list) => list,
        };
        let most = ends.iter().map(|units| units.unsigned_abs()).max().unwrap_or(0).into();
        Some(Term { sql: value.clone(), ty: Type::Number { scale: column.ty.scale(), most } })
    }

    fn constant(&mut self, constant: &Constant) -> Option<Term> {
        match constant {
            Constant::Null => Some(Term { sql: "NULL".into(), ty: Type::Null }),
            Constant::Boolean(truth) => Some(Term { sql: format!("(1 = {})", u8::from(*truth)), ty: Type::Truth }),
            Constant::Number(units, scale) => {
                let sql = self.whole(units);
                self.number(sql, *scale, units.magnitude().clone().into())
            }
            Constant::Text(text) => (!text.contains('\0')).then(|| Term { sql: self.text(text), ty: Type::Text }),
        }
    }

    /// The terms in one type, and that type. Numbers are brought to the finest scale.
    fn alike(&mut self, exprs: &[&Expr]) -> Option<(Vec<String>, Type)> {
        let terms: Vec<Term> = exprs.iter().map(|expr| self.term(expr)).collect::<Option<_>>()?;
        let scales =
            terms.iter().filter_map(|it| if let Type::Number { scale, .. } = it.ty { Some(scale) } else { None });
        let finest = scales.max().unwrap_or(0);
        let mut all = Vec::new();
        let mut common = Type::Null;
        for mut term in terms {
            if let Type::Number { scale, most } = &term.ty
                && *scale < finest
            {
                let factor = BigInt::from(10).pow(finest - scale);
                let operands = [term.sql, self.constant(&Constant::Number(factor.clone(), 0))?.sql];
                term = self.arithmetic(&operands, " * ", finest, most * factor)?;
            }
            common = match (common, term.ty) {
                (Type::Null, ty) | (ty, Type::Null) => ty,
                (Type::Number { most: a, .. }, Type::Number { most: b, scale }) => {
                    Type::Number { scale, most: a.max(b) }
                }
                (a, b) => (a == b).then_some(a)?,
            };
            all.push(term.sql);
        }
        Some((all, common)).filter(|(_, ty)| *ty != Type::Null)
    }

    pub fn condition(&mut self, expr: &Expr) -> Option<String> {
        let Term { sql, ty } = self.term(expr)?;
        match ty {
            Type::Truth => Some(sql),
            Type::Null => Some("(1 = NULL)".into()),
            Type::Number { .. } | Type::Text => None,
        }
    }

    pub fn term(&mut self, expr: &Expr) -> Option<Term> {
        let (func, args) = match expr {
            Expr::Column(column) => return self.column(column.0 as usize),
            Expr::Constant(constant) => return self.constant(constant),
            Expr::Call(_) => expr.as_call().filter(|_| expr.size() <= MAX_EXPR_SIZE)?,
        };
        let truth = |sql: String| Some(Term { sql: format!("({sql})"), ty: Type::Truth });
        match (func, args) {
            (Func::And | Func::Or, [_, ..]) => {
                let terms: Vec<String> = args.iter().map(|arg| self.condition(arg)).collect::<Option<_>>()?;
                truth(terms.join(if func == Func::And { " AND " } else { " OR " }))
            }
            (Func::Not, [inner]) => truth(format!("NOT {}", self.condition(inner)?)),
            (Func::IsTrue, [inner]) => truth(format!("CASE WHEN {} THEN 1 ELSE 0 END = 1", self.condition(inner)?)),
            (Func::IsNull, [inner]) => truth(format!("{} IS NULL", self.term(inner)?.sql)),
            (Func::Equal, [a, b]) => truth(self.alike(&[a, b])?.0.join(" = ")),
            (Func::Less, [a, b]) => truth(self.alike(&[a, b])?.0.join(" < ")),
            (Func::Add | Func::Subtract, [a, b]) => {
                let (terms, Type::Number { scale, most }) = self.alike(&[a, b])? else { return None };
                self.arithmetic(&terms, if func == Func::Add { " + " } else { " - " }, scale, most * 2)
            }
            (Func::Multiply, [a, b]) => {
                let a = self.term(a)?;
                let b = self.term(b)?;
                let (Type::Number { scale, most }, Type::Number { scale: more, most: factor }) = (a.ty, b.ty) else {
                    return None;
                };
                self.arithmetic(&[a.sql, b.sql], " * ", scale + more, most * factor)
            }
            (Func::Coalesce, [_, _, ..]) => {
                let (terms, ty) = self.alike(&Vec::from_iter(args))?;
                Some(Term { sql: format!("coalesce({})", terms.join(", ")), ty })
            }
            (Func::Case, [branches @ .., default]) if !branches.is_empty() => {
                let (results, ty) = self.alike(&Vec::from_iter(branches.iter().skip(1).step_by(2).chain([default])))?;
                let mut sql = "CASE".to_owned();
                for (condition, result) in branches.iter().step_by(2).zip(&results) {
                    sql += &format!(" WHEN {} THEN {result}", self.condition(condition)?);
                }
                Some(Term { sql: format!("{sql} ELSE {} END", results.last()?), ty })
            }
            _ => None,
        }
    }

    /// A term that can be grouped by, aggregated and fetched: a truth is a number.
    fn value(&mut self, expr: &Expr) -> Option<Term> {
        let term = self.term(expr)?;
        match term.ty {
            Type::Truth => self.number(self.dialect.bit(&term.sql), 0, 1.into()),
            Type::Null => None,
            Type::Number { .. } | Type::Text => Some(term),
        }
    }

    /// `name` is what the subquery calls the key.
    pub fn key(&mut self, key: &Expr, name: &str) -> Option<GroupedTerm> {
        let Term { sql, ty } = self.value(key)?;
        Some(GroupedTerm { argument: sql, result: Term { sql: name.into(), ty } })
    }

    /// `name` is what the subquery calls the argument.
    pub fn aggregate(&mut self, aggregate: &Aggregate, name: &str) -> Option<GroupedTerm> {
        let Term { sql, ty } = self.value(&aggregate.argument).filter(|_| aggregate.distinct.is_empty())?;
        let argument = format!("CASE WHEN {} THEN {sql} END", self.condition(&aggregate.filter)?);
        let result = match (aggregate.reducer, ty) {
            (Reducer::Min, ty) => Term { sql: format!("min({name})"), ty },
            (Reducer::Max, ty) => Term { sql: format!("max({name})"), ty },
            (reducer @ (Reducer::Sum | Reducer::Count), Type::Number { scale, most }) => {
                let most = most * self.rows;
                let sum = format!("sum({})", self.dialect.widened(name, most.bits()));
                let sql = if matches!(reducer, Reducer::Sum) { sum } else { format!("coalesce({sum}, 0)") };
                self.number(sql, scale, most)?
            }
            _ => return None,
        };
        Some(GroupedTerm { argument, result })
    }
}
