//! `$name` in a template, and the type that its place gives `$1` in a query that is only described.

use std::cell::Cell;
use std::rc::Rc;

use orq_catalog::{SqlError, Value};
use orq_error::excerpt;

use super::Binder;
use super::interval::parse_interval;
use super::types::{Type, Typed};
use crate::logical::{Constant, Expr, Func};

/// A parameter without a value. Its clones share the type that the first place to ask for one gives it.
#[derive(Clone, Debug)]
pub struct Hole {
    pub ty: Rc<Cell<Option<Type>>>,
    /// What stands in for text.
    pub text: &'static str,
}

impl Hole {
    /// Some value of the type.
    pub fn fill(&self, like: Type) -> Result<Typed, SqlError> {
        let ty = if like == Type::Unknown { Type::Text { bytes: self.text.len() as u32 } } else { like };
        self.ty.set(self.ty.get().or(Some(ty)));
        Ok(match ty {
            Type::Text { .. } => Typed::new(Expr::text(self.text), ty),
            Type::Boolean => Typed::boolean(Expr::TRUE),
            Type::Interval { .. } => parse_interval("1 day", None)?,
            _ => Typed::new(Expr::integer(1), ty),
        })
    }

    fn value(&self) -> Result<Typed, SqlError> {
        match self.ty.get() {
            // Text is a quoted literal, which each place reads anew.
            None | Some(Type::Text { .. }) => {
                Ok(Typed { hole: Some(self.clone()), ..Typed::new(Expr::text(self.text), Type::Unknown) })
            }
            Some(ty) => self.fill(ty),
        }
    }
}

impl Binder<'_> {
    pub(super) fn parameter(&self, written: &str) -> Result<Typed, SqlError> {
        if let Some(hole) = super::literal::parameter_place(written).and_then(|place| self.holes.get(place)) {
            return hole.value();
        }
        let argument = self.arguments.zip(written.strip_prefix('$')).and_then(|(all, name)| all.get(name));
        let argument = argument.ok_or_else(|| {
            SqlError::new(format!("the parameter {} is not declared", excerpt(written)))
                .help("a program gives values for $1, $2, ..., and a proposal declares each as --param NAME:TYPE")
        })?;
        let ty = Type::from(argument.ty);
        let Typed { expr, ty, .. } = match &argument.value {
            Value::Boolean(truth) => Typed::boolean(Expr::Constant(Constant::Boolean(*truth))),
            Value::Number(number) => Typed::new(number.clone(), ty),
            Value::Date(days) => Typed::new(Expr::integer(*days), ty),
            Value::Timestamp(micros) => Typed::timestamp(*micros),
            Value::Text(text) => Typed::new(Expr::text(text), Type::Text { bytes: text.len() as u32 }),
            _ => Typed::new(Expr::NULL, ty),
        };
        // This call is never folded into a constant.
        Ok(Typed::new(if argument.is_open { expr.with(Func::Greatest, &expr) } else { expr }, ty))
    }
}
