//! The constructors by which a program defines a function.

use std::sync::Arc;

use orq_catalog::SqlType;
use orq_circuit::Graph;

use super::circuit::{Circuit, Int, Nullable, Word, Workspace};
use crate::logical::{Function, FunctionKind};

impl Function {
    /// Defines a function of each row, which is NULL when an argument is.
    pub fn scalar<const N: usize>(
        name: &str,
        arguments: [SqlType; N],
        result: SqlType,
        body: impl for<'c> Fn(Circuit<'c>, [Int<'c>; N]) -> Int<'c> + Send + Sync + 'static,
    ) -> Function {
        Function::new(name, FunctionKind::Scalar, &arguments, result, move |circuit, ints| {
            body(circuit, std::array::from_fn(|position| ints[position])).into()
        })
    }

    /// Defines a function of each row that sees which arguments are NULL, and says when it is NULL itself.
    pub fn nullable<const N: usize>(
        name: &str,
        arguments: [SqlType; N],
        result: SqlType,
        body: impl for<'c> Fn(Circuit<'c>, [Nullable<'c>; N]) -> Nullable<'c> + Send + Sync + 'static,
    ) -> Function {
        Function::new(name, FunctionKind::TakesNulls, &arguments, result, move |circuit, ints| {
            body(
                circuit,
                std::array::from_fn(|position| Nullable { value: ints[position], is_null: ints[N + position].bit(0) }),
            )
        })
    }

    /// Defines an aggregate that joins values two at a time. It skips NULLs, and is NULL over no values.
    ///
    /// `combine` must be associative and commutative, since rows have no order; a few small values are tried to catch a
    /// slip. The aggregate is NULL if a step on the way does not fit the type.
    pub fn aggregate(
        name: &str,
        ty: SqlType,
        combine: impl for<'c> Fn(Circuit<'c>, [Int<'c>; 2]) -> Int<'c> + Send + Sync + 'static,
    ) -> Function {
        Function::new(name, FunctionKind::Aggregate, &[ty], ty, move |circuit, ints| {
            combine(circuit, [ints[0], ints[1]]).into()
        })
    }

    fn new(
        name: &str,
        kind: FunctionKind,
        arguments: &[SqlType],
        result: SqlType,
        body: impl for<'c> Fn(Circuit<'c>, &[Int<'c>]) -> Nullable<'c> + Send + Sync + 'static,
    ) -> Function {
        let build_circuit = Arc::new(move |graph: &Graph, words: Vec<Word>| Workspace::build(graph, words, &body));
        Function { name: name.to_owned(), kind, arguments: arguments.to_vec(), result, build_circuit }
    }
}
