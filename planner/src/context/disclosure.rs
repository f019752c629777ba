//! A leak that a plan takes with its owners' consent.

use std::fmt;

use orq_policy::Leak;

/// Something that members learn beyond public facts and the result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disclosure {
    pub what: Leak,
    pub to: Vec<String>,
    /// Says in words what is learned, and which columns it depends on.
    pub about: String,
}

impl fmt::Display for Disclosure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}: {}", self.what, self.to.join(", "), self.about)
    }
}
