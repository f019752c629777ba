//! `$name` in a template, and the type that its place gives `$1` in a query that is only described.

use orq_catalog::{SqlError, Value};
use orq_error::excerpt;

use crate::logical::{Constant, Expr, Func};
use crate::sql::scope::Binder;
use crate::sql::syntax::parameter_index;
use crate::sql::types::{Type, Typed};

impl Binder<'_> {
    pub fn parameter(&mut self, written: &str) -> Result<Typed, SqlError> {
        if let Some(unbound) = parameter_index(written).and_then(|position| self.unbound_parameters.get(position)) {
            return unbound.value();
        }
        let argument = self.arguments.zip(written.strip_prefix('$')).and_then(|(all, name)| all.get(name));
        let argument = argument.ok_or_else(|| {
            SqlError::new(format!("the parameter {} is not declared", excerpt(written)))
                .help("a program gives values for $1, $2, ..., and a proposal declares each as --param NAME:TYPE")
        })?;
        let ty = Type::from(argument.ty);
        let value = match &argument.value {
            Value::Boolean(truth) => Typed::boolean(Expr::Constant(Constant::Boolean(*truth))),
            Value::Number(number) => Typed::new(number.clone(), ty),
            Value::Date(days) => Typed::new(Expr::integer(*days), ty),
            Value::Timestamp(micros) => Typed::timestamp(*micros),
            Value::Text(text) => Typed::new(Expr::text(text), Type::Text { bytes: text.len() as u32 }),
            _ => Typed::new(Expr::NULL, ty),
        };
        Ok(if argument.is_open { self.open_value(value) } else { value })
    }

    /// Makes a constant stand for any value of its type. The call around it is never folded.
    pub fn open_value(&mut self, value: Typed) -> Typed {
        self.open_values += 1;
        Typed::new(value.expr.with(Func::Greatest, &value.expr), value.ty)
    }
}
