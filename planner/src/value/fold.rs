//! Evaluates expressions on constants while a query is planned.

use orq_circuit::Graph;
use orq_cost::MAX_RING_BITS;

use super::column::{Column, Data};
use super::functions::apply;
use crate::logical::{Constant, Expr, Func};

/// Returns the value of an expression that reads no column, by the circuits that the parties would use.
pub fn folded(graph: &Graph, expr: &Expr) -> Option<Constant> {
    match expr {
        Expr::Column(_) => None,
        Expr::Constant(constant) => Some(constant.clone()),
        Expr::Call(call) if matches!(call.func, Func::User(_)) => None,
        Expr::Call(call) => {
            let mut args = Vec::new();
            for arg in &call.args {
                args.push(Column::constant(graph, &folded(graph, arg)?));
            }
            let value = apply(graph, call.func, &args).ok()?;
            let is_too_wide = matches!(&value.data, Data::Number(number) if number.ring_bits() > MAX_RING_BITS.into());
            value.as_constant().filter(|_| !is_too_wide)
        }
    }
}
