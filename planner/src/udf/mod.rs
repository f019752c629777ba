//! Functions that an embedding program defines as circuits.
//!
//! To the logical plan each is opaque, and NULL when an argument is. The binder casts the arguments, and passes a
//! function that takes NULLs each value and its NULL bit apart.

pub mod circuit;
mod combine;

use std::fmt;
use std::sync::Arc;

use num_bigint::BigInt;
use orq_catalog::{SqlError, SqlType};
use orq_circuit::{Bit, Graph};
use orq_error::excerpt;

use self::circuit::{Circuit, Int, Nullable, Workspace};
pub(crate) use self::combine::Combiner;
use crate::value::{Column, Data, Number};

type Body = dyn for<'c> Fn(Circuit<'c>, &[Int<'c>]) -> Nullable<'c> + Send + Sync;

/// A function or an aggregate of your own, written as a circuit. SQL calls it by its name.
///
/// Its closure runs while a query is planned, perhaps several times, and builds gates for all rows at once. It sees no
/// value, and must build the same circuit each time.
///
/// Every type but text is a whole number of units there: a `DECIMAL(8,2)` counts hundredths, a `DOUBLE PRECISION`
/// 10^-12, a `DATE` days since 1970, a `TIMESTAMP` microseconds, and a `BOOLEAN` is 0 or 1. Arguments are converted
/// to their types as by `CAST`. An argument or a result that does not fit its type is NULL, but any result other than
/// zero is a true `BOOLEAN`.
///
/// The name is in lower case, and is not that of a built-in function. It is checked, with the types, when a session is
/// made.
#[derive(Clone)]
pub struct Function {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) arguments: Vec<SqlType>,
    pub(crate) result: SqlType,
    body: Arc<Body>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Scalar,
    TakesNulls,
    Aggregate,
}

impl Function {
    /// A function of each row, which is NULL when an argument is.
    pub fn scalar<const N: usize>(
        name: &str,
        arguments: [SqlType; N],
        result: SqlType,
        body: impl for<'c> Fn(Circuit<'c>, [Int<'c>; N]) -> Int<'c> + Send + Sync + 'static,
    ) -> Function {
        Function::new(name, Kind::Scalar, &arguments, result, move |circuit, ints| {
            body(circuit, std::array::from_fn(|place| ints[place])).into()
        })
    }

    /// A function of each row that sees which arguments are NULL, and says when it is NULL itself.
    pub fn nullable<const N: usize>(
        name: &str,
        arguments: [SqlType; N],
        result: SqlType,
        body: impl for<'c> Fn(Circuit<'c>, [Nullable<'c>; N]) -> Nullable<'c> + Send + Sync + 'static,
    ) -> Function {
        Function::new(name, Kind::TakesNulls, &arguments, result, move |circuit, ints| {
            body(circuit, std::array::from_fn(|place| Nullable { value: ints[place], is_null: ints[N + place].bit(0) }))
        })
    }

    /// An aggregate that joins values two at a time. It skips NULLs, and is NULL over no values.
    ///
    /// `combine` must be associative and commutative, since rows have no order; a few small values are tried to catch a
    /// slip. The aggregate is NULL if a step on the way does not fit the type.
    pub fn aggregate(
        name: &str,
        ty: SqlType,
        combine: impl for<'c> Fn(Circuit<'c>, [Int<'c>; 2]) -> Int<'c> + Send + Sync + 'static,
    ) -> Function {
        Function::new(name, Kind::Aggregate, &[ty], ty, move |circuit, ints| {
            combine(circuit, [ints[0], ints[1]]).into()
        })
    }

    fn new(
        name: &str,
        kind: Kind,
        arguments: &[SqlType],
        result: SqlType,
        body: impl for<'c> Fn(Circuit<'c>, &[Int<'c>]) -> Nullable<'c> + Send + Sync + 'static,
    ) -> Function {
        Function { name: name.to_owned(), kind, arguments: arguments.to_vec(), result, body: Arc::new(body) }
    }

    /// The least and the greatest result, in units.
    pub(crate) fn range(&self) -> (BigInt, BigInt) {
        let (low, high) = self.result.unit_range().unwrap_or_default();
        (low.into(), high.into())
    }

    /// The result in units of its type, and where it is NULL or does not fit.
    fn build(&self, graph: &Graph, ints: Vec<orq_circuit::Int>) -> Result<(orq_circuit::Int, Bit), SqlError> {
        let built = Workspace::build(graph, ints, &*self.body);
        let (int, null) = built.map_err(|why| SqlError::limit(format!("the function {} {why}", self.name)))?;
        if self.result == SqlType::Boolean {
            return Ok((orq_circuit::Int::from_bit(graph.not(int.is_zero(graph))), null));
        }
        let (low, high) = self.range();
        let (fitted, fits) = Number::from_int(int, 0).within(graph, &low, &high);
        Ok((fitted.int(graph), graph.or(null, graph.not(fits))))
    }

    pub(crate) fn apply(&self, graph: &Graph, args: &[Column]) -> Result<Column, SqlError> {
        if args.iter().any(|arg| arg.null == Bit::ONE) {
            return Ok(Column::NULL);
        }
        let types = self.arguments.iter().copied().chain(std::iter::repeat(SqlType::Boolean));
        let (int, null) = self.build(graph, args.iter().zip(types).map(|(arg, ty)| units(graph, arg, ty)).collect())?;
        Ok(Column::new(data(graph, int, self.result), graph.any(args.iter().map(|arg| arg.null).chain([null]))))
    }

    fn check(&self) -> Result<(), SqlError> {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        let is_unfit = |ty: &SqlType| match *ty {
            SqlType::Decimal { precision, scale } => !(scale.max(1)..=orq_catalog::MAX_PRECISION).contains(&precision),
            _ => ty.is_text() || matches!(ty, SqlType::Numeric { .. }),
        };
        let fault = if !self.name.bytes().all(is_plain) || !self.name.starts_with(|it: char| !it.is_ascii_digit()) {
            "needs a name of lower-case letters, digits and underscores".to_owned()
        } else if crate::sql::is_built_in(&self.name) {
            "is built in".to_owned()
        } else if self.arguments.is_empty() {
            "needs an argument".to_owned()
        } else if let Some(ty) = self.arguments.iter().chain([&self.result]).find(|ty| is_unfit(ty)) {
            format!("cannot take or give {ty}")
        } else if self.kind == Kind::Aggregate {
            return combine::check_laws(self);
        } else {
            return Ok(());
        };
        Err(SqlError::new(format!("the function {} {fault}", excerpt(&self.name))))
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.name).finish()
    }
}

/// Checked functions. A logical plan knows each by its place here.
#[derive(Clone, Debug, Default)]
pub struct Functions(Arc<[Function]>);

impl Functions {
    pub fn new(functions: Vec<Function>) -> Result<Functions, SqlError> {
        for (place, function) in functions.iter().enumerate() {
            function.check()?;
            if functions[..place].iter().any(|other| other.name == function.name) {
                return Err(SqlError::new(format!("the function {} is defined twice", function.name)));
            }
        }
        Ok(Functions(functions.into()))
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|function| function.name == name)
    }

    pub(crate) fn get(&self, place: usize) -> &Function {
        &self.0[place]
    }
}

/// The binder has left the column no more digits after the point than `ty` has.
fn units(graph: &Graph, column: &Column, ty: SqlType) -> orq_circuit::Int {
    match column.data {
        Data::Boolean(bit) => orq_circuit::Int::from_bit(bit),
        _ => column.number(graph).int_at(graph, ty.scale()),
    }
}

fn data(graph: &Graph, units: orq_circuit::Int, ty: SqlType) -> Data {
    match ty {
        SqlType::Boolean => Data::Boolean(graph.not(units.is_zero(graph))),
        _ => Data::Number(Number::from_int(units, ty.scale())),
    }
}
