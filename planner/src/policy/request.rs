//! What the policy pass is given beside the query.

use std::collections::BTreeSet;

use orq_catalog::{Schema, SqlError};
use orq_policy::Governance;

use crate::logical::Query;
use crate::options::Options;

pub(crate) struct Request<'a> {
    pub schema: &'a Schema,
    pub governance: &'a Governance,
    pub options: &'a Options,
    /// Binds the query again, with the aggregate calls of these numbers as estimates.
    pub rebind: &'a dyn Fn(BTreeSet<usize>) -> Result<Query, SqlError>,
    /// Binds the query again, with a mark at each use of a view.
    pub mark_views: &'a dyn Fn() -> Result<Query, SqlError>,
}
