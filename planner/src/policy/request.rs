//! What the policy pass is given beside the query.

use orq_catalog::{Schema, SqlError};
use orq_policy::Governance;

use crate::logical::{Query, Variant};
use crate::options::Options;

pub(crate) struct Request<'a> {
    pub schema: &'a Schema,
    pub governance: &'a Governance,
    pub options: &'a Options,
    /// Binds the query again.
    pub rebind: &'a dyn Fn(&Variant) -> Result<Query, SqlError>,
}
