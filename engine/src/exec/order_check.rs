//! Verifies an order that an owner has shared, and makes a secret permutation of it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use orq_catalog::{RowOrder, Table};
use orq_circuit::{Fingerprint, LeadingRows, OwnerOrder};
use orq_error::{Error, Result, lock};
use orq_mpc::blocks::Space;
use orq_mpc::{Permutation, Protocol, SharedInput};
use orq_planner::{Context, Plan, SOURCES, TableSize, plan_order_check};

use super::execute::execute;
use super::pieces::Piece;
use super::run::{Watcher, internal};
use super::store::Store;

/// The check of one order of one part.
pub struct OrderCheck {
    pub plan: Plan,
    size: TableSize,
    table: String,
}

/// One party's shares of an order, and of the part that it arranges.
pub struct OfferedOrder<'a> {
    pub owner: &'a str,
    pub sources: Arc<SharedInput>,
    pub piece: &'a (dyn Fn(Piece) -> Result<Arc<SharedInput>> + Sync),
    pub temp_dir: &'a Path,
}

/// The check sees this one part and nothing else that the party holds.
struct LonePart<'a> {
    size: TableSize,
    offered: OfferedOrder<'a>,
    permutation: Mutex<Option<Arc<Permutation>>>,
}

/// The check belongs to the sharing of rows, so it shows no progress of a query.
struct CheckWatcher<'a> {
    job: &'a dyn Watcher,
    false_order: Error,
}

impl OrderCheck {
    pub fn new(
        table: &Table,
        rows: usize,
        padded: bool,
        order: &RowOrder,
        context: &Context<'_>,
    ) -> Result<OrderCheck> {
        let size = TableSize { rows, padded, version: 0 };
        let plan = plan_order_check(table, size, order, context).map_err(|error| error.in_source(""))?;
        Ok(OrderCheck { plan, size, table: table.name.clone() })
    }

    /// Gives the order's permutation, unless the order is false.
    pub fn run(
        &self,
        protocol: &mut dyn Protocol,
        offered: OfferedOrder<'_>,
        watcher: &dyn Watcher,
    ) -> Result<Arc<Permutation>> {
        let part = LonePart { size: self.size, offered, permutation: Mutex::default() };
        self.verify(protocol, part.offered.owner, &part, watcher)?;
        lock(&part.permutation).take().ok_or_else(internal)
    }

    /// Fails if the order is false. The store has the part as its one table beside [`SOURCES`], and is offered the
    /// permutation before the verdict is known.
    pub fn verify(&self, protocol: &mut dyn Protocol, owner: &str, store: &dyn Store, watcher: &dyn Watcher) -> Result {
        let watcher = CheckWatcher { job: watcher, false_order: self.false_order(owner) };
        let blamed = |error: Error| blame_order(&error, &watcher.false_order);
        if execute(&self.plan, protocol, store, &watcher).map_err(blamed)?.verdicts != [false] {
            return Err(watcher.false_order);
        }
        Ok(())
    }

    pub fn false_order(&self, owner: &str) -> Error {
        Error::invalid(format!("the order that {owner} sent with its rows of {} is false", self.table))
    }
}

impl Store for LonePart<'_> {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        if table == SOURCES {
            vec![(self.offered.sources.rows(), false)]
        } else {
            vec![(self.size.rows, self.size.padded)]
        }
    }

    fn piece(&self, table: usize, _: usize, piece: Piece) -> Result<Arc<SharedInput>> {
        if table == SOURCES { Ok(self.offered.sources.clone()) } else { (self.offered.piece)(piece) }
    }

    fn permutation(&self, _: &Fingerprint, _: &Space) -> Result<Arc<Permutation>> {
        Err(internal())
    }

    fn order(&self, _: OwnerOrder, _: &Space) -> Result<Arc<Permutation>> {
        Err(internal())
    }

    fn keep(&self, _: Fingerprint, _: &[LeadingRows], permutation: &Arc<Permutation>) -> Result {
        *lock(&self.permutation) = Some(permutation.clone());
        Ok(())
    }

    fn temp_dir(&self) -> &Path {
        self.offered.temp_dir
    }
}

/// Positions that are no permutation are the owner's fault too.
pub fn blame_order(error: &Error, false_order: &Error) -> Error {
    let is_no_permutation = *error == Error::from(orq_mpc::Error::NO_PERMUTATION);
    if is_no_permutation { false_order.clone() } else { error.clone() }
}

impl Watcher for CheckWatcher<'_> {
    fn failed(&self, error: &Error) {
        self.job.failed(&blame_order(error, &self.false_order));
    }
}
