//! Who is online with which rows, and who may learn what.

use std::cell::RefCell;
use std::collections::BTreeSet;

use orq_catalog::Schema;
use orq_cost::CostModel;
use orq_policy::{ColumnRef, Governance, Leak};

use super::lineage::{PADDING, Sources};
use crate::context::{Disclosure, LivePart, OnlineOwners, TableSize};
use crate::policy::Verdict;

/// The members, with the tables and what their owners allow.
#[derive(Clone, Copy)]
pub(crate) struct Members<'a> {
    pub online: &'a OnlineOwners,
    /// What an agent's work costs.
    pub clear: &'a (dyn CostModel + 'a),
    pub schema: &'a Schema,
    pub sizes: &'a [TableSize],
    /// Without the owners' policies, no leak is allowed.
    pub governance: Option<&'a Governance>,
    pub verdict: &'a Verdict,
    /// Every disclosure that has been permitted, whether or not the plan makes it.
    pub permitted: &'a RefCell<BTreeSet<String>>,
}

impl Members<'_> {
    /// Whether agents may do more than share their columns. Under noise they may not: an owner's work could fail, or
    /// take longer, by what one row holds.
    pub(super) fn agents_may_work(&self) -> bool {
        !self.online.agents.is_empty() && self.verdict.noise.is_none()
    }

    /// The parts with rows, if agents hold all of the table.
    pub(super) fn live_parts(&self, table: usize) -> Vec<LivePart> {
        let Some(parts) = self.online.parts.get(table) else { return Vec::new() };
        if parts.iter().map(|part| part.rows).sum::<usize>() != self.sizes[table].rows {
            return Vec::new();
        }
        parts.iter().copied().filter(|part| part.rows > 0).collect()
    }

    /// Those of the sources that the member does not hold alone.
    pub(super) fn foreign(&self, sources: &Sources, member: &str) -> Sources {
        let is_own = |table| matches!(self.live_parts(table)[..], [only] if self.online.agents[only.agent] == member);
        sources.iter().copied().filter(|source| !is_own(source.table)).collect()
    }

    /// Whether the owners' policies let each of the members learn this of each source.
    pub(super) fn allows(&self, what: Leak, sources: &Sources, to: &[String]) -> bool {
        let may_learn = |member: &String, source: ColumnRef| {
            if source.column == PADDING {
                // Consent on a column covers its dummy rows. Without any, nobody has agreed.
                return sources.iter().any(|other| other.table == source.table && other.column != PADDING);
            }
            self.governance.is_some_and(|governance| governance.audience(what, [source]).includes(member))
        };
        let may_learn_all =
            |member: &String| self.foreign(sources, member).iter().all(|&source| may_learn(member, source));
        !sources.is_empty() && to.iter().all(may_learn_all)
    }

    /// The disclosure, if the policies allow it and no approval leaves it out.
    pub(super) fn permit(&self, what: Leak, sources: &Sources, to: &[String], about: &str) -> Option<Disclosure> {
        if !self.allows(what, sources, to) {
            return None;
        }
        let mut names = Vec::new();
        for source in sources.iter().filter(|source| source.column != PADDING) {
            let table = &self.schema.tables[source.table];
            names.push(format!("{}.{}", table.name, table.column_at(source.column).name));
        }
        let disclosure = Disclosure { what, to: to.to_vec(), about: format!("{about}, from {}", names.join(", ")) };
        let printed = disclosure.to_string();
        if self.online.approved.as_ref().is_some_and(|approved| !approved.contains(&printed)) {
            return None;
        }
        self.permitted.borrow_mut().insert(printed);
        Some(disclosure)
    }

    /// The disclosure to all who take part, if that is permitted.
    pub(super) fn permit_to_all(&self, what: Leak, sources: &Sources, about: &str) -> Option<Disclosure> {
        self.permit(what, sources, &self.online.everyone(), about)
    }

    /// Whether the table's rows last only as long as the query: agents hold some, or an earlier stage made it.
    pub(super) fn is_transient(&self, table: usize) -> bool {
        self.online.parts.get(table).is_none_or(|parts| !parts.is_empty())
    }
}
