//! User-defined functions as a logical plan knows them: a signature and an opaque circuit. `udf` makes and checks them.

use std::fmt;
use std::sync::Arc;

use orq_catalog::SqlType;
use orq_circuit::{Bit, Graph, Int};

/// Builds a function's gates on its arguments. It gives the value and where that is NULL, or the limit that it passed.
type BuildCircuit = dyn Fn(&Graph, Vec<Int>) -> Result<(Int, Bit), String> + Send + Sync;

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
    pub(crate) kind: FunctionKind,
    pub(crate) arguments: Vec<SqlType>,
    pub(crate) result: SqlType,
    pub(crate) build_circuit: Arc<BuildCircuit>,
}

/// How SQL calls a user-defined function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FunctionKind {
    /// It is NULL when an argument is.
    Scalar,
    /// It is a scalar function that gets each argument's value and NULL bit apart.
    TakesNulls,
    Aggregate,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.name).finish()
    }
}

/// Checked functions. A logical plan knows each by its position here.
#[derive(Clone, Debug, Default)]
pub struct Functions(pub(crate) Arc<[Function]>);

impl Functions {
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|function| function.name == name)
    }

    pub(crate) fn get(&self, position: usize) -> &Function {
        &self.0[position]
    }
}
