//! Reading a member's policy.

use std::sync::Arc;

use orq_catalog::Schema;
use orq_error::{Error, ErrorKind, Result};
use orq_policy::Policy;

pub(crate) fn parse_policy(text: &str, schema: &Schema) -> Result<Arc<Policy>> {
    Policy::parse(text, schema)
        .map(Arc::new)
        .map_err(|fault| Error::new(ErrorKind::Invalid, format!("in the policy, {fault}")))
}
