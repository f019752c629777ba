//! Builds the circuit of a user-defined function on columns.

use num_bigint::BigInt;
use orq_catalog::{SqlError, SqlType};
use orq_circuit::{Bit, Graph, Int};

use crate::logical::Function;
use crate::value::{Column, Data, Number};

impl Function {
    /// Returns the least and the greatest result, in units.
    pub(crate) fn range(&self) -> (BigInt, BigInt) {
        let (low, high) = self.result.unit_range().unwrap_or_default();
        (low.into(), high.into())
    }

    /// Returns the result in units of its type, and where it is NULL or does not fit.
    pub(super) fn build(&self, graph: &Graph, ints: Vec<Int>) -> Result<(Int, Bit), SqlError> {
        let built = (self.build_circuit)(graph, ints);
        let (int, null) = built.map_err(|why| SqlError::limit(format!("the function {} {why}", self.name)))?;
        if self.result == SqlType::Boolean {
            return Ok((Int::from_bit(graph.not(int.is_zero(graph))), null));
        }
        let (low, high) = self.range();
        let (fitted, fits) = Number::from_int(int, 0).within(graph, &low, &high);
        Ok((fitted.int(graph), graph.or(null, graph.not(fits))))
    }

    /// Builds the gates that apply a scalar function to each row of its arguments.
    pub(crate) fn apply(&self, graph: &Graph, args: &[Column]) -> Result<Column, SqlError> {
        if args.iter().any(|arg| arg.null == Bit::ONE) {
            return Ok(Column::NULL);
        }
        // The further arguments of a function that takes NULLs are its NULL bits.
        let types = self.arguments.iter().copied().chain(std::iter::repeat(SqlType::Boolean));
        let ints = args.iter().zip(types).map(|(arg, ty)| units(graph, arg, ty)).collect();
        let (int, null) = self.build(graph, ints)?;
        let data = to_data(graph, int, self.result);
        Ok(Column::new(data, graph.any(args.iter().map(|arg| arg.null).chain([null]))))
    }
}

/// Returns the column in units of `ty`. The binder has left it no more digits after the point than `ty` has.
pub fn units(graph: &Graph, column: &Column, ty: SqlType) -> Int {
    match column.data {
        Data::Boolean(bit) => Int::from_bit(bit),
        _ => column.number(graph).int_at(graph, ty.scale()),
    }
}

/// Returns the data of a column of type `ty` that has these units.
pub fn to_data(graph: &Graph, units: Int, ty: SqlType) -> Data {
    match ty {
        SqlType::Boolean => Data::Boolean(graph.not(units.is_zero(graph))),
        _ => Data::Number(Number::from_int(units, ty.scale())),
    }
}
