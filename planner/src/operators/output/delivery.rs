//! What the parties send when a plan ends, and how its receiver reads that.

use std::ops::Range;
use std::sync::Arc;

use num_bigint::BigInt;
use orq_catalog::{SqlError, SqlType, Table, Value};
use orq_circuit::{Bit, NodeId, Vector};

use crate::logical;

/// What the parties send to the analyst.
#[derive(Clone, Debug, Default)]
pub struct Delivery {
    /// Each plane comes with its rows. The first says which rows are valid.
    pub planes: Vec<(Bit, usize)>,
    pub columns: Vec<ResultColumn>,
    pub faults: Vec<Fault>,
    pub finish: Finish,
}

impl Delivery {
    /// Planes of equal length that make no columns.
    pub(crate) fn of_planes(planes: &[Bit], rows: usize) -> Delivery {
        Delivery { planes: planes.iter().map(|&plane| (plane, rows)).collect(), ..Delivery::default() }
    }

    pub fn rows(&self) -> usize {
        self.planes.first().map_or(0, |&(_, rows)| rows)
    }

    /// The planes that are sent. The others are constants, which the analyst knows from the plan.
    pub fn secret_planes(&self) -> impl Iterator<Item = (NodeId, usize)> + '_ {
        self.planes.iter().filter(|(bit, _)| bit.as_constant().is_none()).map(|&(bit, rows)| (bit.id(), rows))
    }
}

#[derive(Clone, Debug)]
pub struct ResultColumn {
    pub name: String,
    pub ty: SqlType,
    pub layout: Layout,
    /// The column's places among the delivered planes: whether the value is NULL, and then its word, lowest first.
    pub planes: Range<usize>,
}

/// How a column's planes encode its values.
#[derive(Clone, Debug)]
pub enum Layout {
    /// The value is `(offset + word) * factor` units of the type's last digit.
    Units { offset: BigInt, factor: BigInt },
    /// The planes are UTF-8, eight a byte, with zeros after the end.
    Text,
    /// The word is a place in this list.
    Listed(Arc<[Value]>),
    /// The column has no planes, and is this one of the analyst's [`Formulas`].
    Computed(usize),
}

/// An error that only the analyst sees.
#[derive(Clone, Debug)]
pub struct Fault {
    pub error: SqlError,
    /// The delivered plane whose one row says whether it happened.
    pub plane: usize,
}

/// What is left to the analyst once the planes have arrived.
#[derive(Clone, Debug, Default)]
pub struct Finish {
    pub formulas: Option<Box<Formulas>>,
    pub order: Vec<FinalKey>,
}

/// The values of [`Layout::Computed`], as a query of one table.
#[derive(Clone, Debug)]
pub struct Formulas {
    pub table: Table,
    /// How each of the table's columns is read from the planes.
    pub operands: Vec<ResultColumn>,
    pub(crate) query: logical::Query,
}

/// A key by which the analyst sorts the rows.
#[derive(Clone, Debug)]
pub struct FinalKey {
    pub column: ResultColumn,
    pub descending: bool,
    pub nulls_first: bool,
}
