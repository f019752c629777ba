//! The members that a rule applies to.

use std::collections::BTreeSet;

/// Some members of a federation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Audience {
    Everyone,
    /// The members for whom `"*"` stood when the policy was signed. The rule names none of them.
    Members(BTreeSet<String>),
    /// The members that the rule names.
    Only(BTreeSet<String>),
}

impl Audience {
    pub const NOBODY: Audience = Audience::Only(BTreeSet::new());

    pub fn includes(&self, member: &str) -> bool {
        self.listed().is_none_or(|members| members.contains(member))
    }

    pub fn union(self, other: &Audience) -> Audience {
        match (self.listed(), other.listed()) {
            (Some(ours), Some(theirs)) => Audience::Only(ours | theirs),
            _ => Audience::Everyone,
        }
    }

    pub fn intersection(self, other: &Audience) -> Audience {
        match (self.listed(), other.listed()) {
            (Some(ours), Some(theirs)) => Audience::Only(ours & theirs),
            (None, _) => other.clone(),
            (_, None) => self,
        }
    }

    /// Returns the members, or `None` for everyone.
    fn listed(&self) -> Option<&BTreeSet<String>> {
        match self {
            Audience::Everyone => None,
            Audience::Members(members) | Audience::Only(members) => Some(members),
        }
    }
}
