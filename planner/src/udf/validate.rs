//! Checks a program's functions before any query may call them.

use num_bigint::BigInt;
use orq_catalog::{SqlError, SqlType, Value};
use orq_circuit::{Bit, Graph, Int};
use orq_error::excerpt;

use crate::logical::{Function, FunctionKind, Functions, is_built_in};

/// The laws of an aggregate are tried on these values.
const SAMPLES: [[i32; 3]; 8] =
    [[0, 1, 1], [1, 0, 0], [0, 0, 1], [1, 1, 0], [1, 2, 3], [6, 4, 9], [5, 5, 2], [12, 90, 35]];

impl Functions {
    pub fn new(functions: Vec<Function>) -> Result<Functions, SqlError> {
        for (position, function) in functions.iter().enumerate() {
            function.check()?;
            if functions[..position].iter().any(|other| other.name == function.name) {
                return Err(SqlError::new(format!("the function {} is defined twice", function.name)));
            }
        }
        Ok(Functions(functions.into()))
    }
}

impl Function {
    fn check(&self) -> Result<(), SqlError> {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        let is_unfit = |ty: &SqlType| match *ty {
            SqlType::Decimal { precision, scale } => !(scale.max(1)..=orq_catalog::MAX_PRECISION).contains(&precision),
            _ => ty.is_text() || matches!(ty, SqlType::Numeric { .. }),
        };
        let refuse = |problem: &str| Err(SqlError::new(format!("the function {} {problem}", excerpt(&self.name))));
        if !self.name.bytes().all(is_plain) || !self.name.starts_with(|first: char| !first.is_ascii_digit()) {
            return refuse("needs a name of lower-case letters, digits and underscores");
        }
        if is_built_in(&self.name) {
            return refuse("is built in");
        }
        if self.arguments.is_empty() {
            return refuse("needs an argument");
        }
        if let Some(ty) = self.arguments.iter().chain([&self.result]).find(|ty| is_unfit(ty)) {
            return refuse(&format!("cannot take or give {ty}"));
        }
        if self.kind == FunctionKind::Aggregate {
            check_laws(self)?;
        }
        Ok(())
    }
}

/// Tries whether an aggregate is commutative and associative. If not, a result would tell of the order of the owners'
/// rows.
fn check_laws(function: &Function) -> Result<(), SqlError> {
    let graph = Graph::new(0, 1);
    let (_, most) = function.range();
    let combine = |a: Option<Int>, b: Option<Int>| {
        let (int, overflowed) = function.build(&graph, vec![a?, b?]).ok()?;
        (overflowed == Bit::ZERO).then_some(int)
    };
    for sample in SAMPLES.into_iter().filter(|sample| sample.iter().all(|&value| BigInt::from(value) <= most)) {
        let [a, b, c] = sample.map(|value| move || Some(Int::constant(value)));
        let laws = [
            ("commutative", combine(a(), b()), combine(b(), a())),
            ("associative", combine(combine(a(), b()), c()), combine(a(), combine(b(), c()))),
        ];
        for (law, one, other) in laws {
            if one.zip(other).is_some_and(|(one, other)| one.as_constant() != other.as_constant()) {
                let [a, b, c] = sample.map(|units| Value::from_units(function.result, units.into()));
                return Err(SqlError::new(format!("the aggregate {} is not {law} on {a}, {b} and {c}", function.name)));
            }
        }
    }
    Ok(())
}
