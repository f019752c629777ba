//! Who the members are, and what stays fixed for as long as they are joined.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_catalog::Schema;
use orq_error::{Error, Result};
use orq_mpc::Scheme;
use orq_policy::Policy;

/// Members go by their numbers. The parties come first, then the dealer, then the guests.
#[derive(Clone)]
pub(crate) struct Membership {
    pub scheme: Scheme,
    pub schema: Arc<Schema>,
    pub names: Vec<String>,
    pub analyst: usize,
    /// These members may add rows.
    pub owners: BTreeSet<usize>,
    /// A member's policy binds the tables that it has rows in.
    pub policies: Vec<Option<Arc<Policy>>>,
    /// In a trial the analyst's node speaks for all owners, and owners without a policy let key collisions show.
    pub is_trial: bool,
    /// The owners of a federated trial stay online, and share only what one query needs.
    pub is_federated: bool,
}

impl Membership {
    pub fn is_party(&self, member: usize) -> bool {
        member < self.scheme.parties()
    }

    /// A party is linked to every other member, and the others only to the parties.
    pub fn peers_of(&self, me: usize) -> Vec<usize> {
        (0..self.names.len()).filter(|&peer| peer != me && self.is_party(peer.min(me))).collect()
    }

    pub fn check_owner(&self, member: usize) -> Result {
        if self.owners.contains(&member) {
            return Ok(());
        }
        Err(Error::refused(format!("{} is no owner in the roster, so it cannot add rows", self.names[member])))
    }
}
