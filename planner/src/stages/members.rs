//! Who is online with which rows, and who may learn what.

use std::cell::RefCell;
use std::collections::BTreeSet;

use orq_cost::CostModel;
use orq_policy::{ColumnRef, Governance, Leak};

use super::lineage::{PADDING, Sources};
use crate::inputs::OnlineOwners;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LivePart {
    pub agent: usize,
    pub rows: usize,
    /// Whether the owner has fewer rows, and fills them up with dummies.
    pub padded: bool,
}

/// Something that members learn beyond public facts and the result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disclosure {
    pub what: Leak,
    pub to: Vec<String>,
    /// In words, with the columns that it depends on.
    pub about: String,
}

impl std::fmt::Display for Disclosure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}: {}", self.what, self.to.join(", "), self.about)
    }
}

impl OnlineOwners {
    pub(super) fn everyone(&self) -> Vec<String> {
        let mut names = [&self.agents[..], &self.onlookers].concat();
        names.sort();
        names.dedup();
        names
    }
}

/// The members, with the tables and what their owners allow.
#[derive(Clone, Copy)]
pub(super) struct Holders<'a> {
    pub members: &'a OnlineOwners,
    /// What an agent's work costs.
    pub clear: &'a (dyn CostModel + 'a),
    pub schema: &'a orq_catalog::Schema,
    pub tables: &'a [crate::context::TableSize],
    /// Without it, no leak is allowed.
    pub consent: Option<&'a Governance>,
    pub verdict: &'a crate::policy::Verdict,
    /// Every disclosure that has been permitted, whether or not the plan makes it.
    pub permitted: &'a RefCell<BTreeSet<String>>,
}

impl Holders<'_> {
    /// The parts with rows, if agents hold all of the table.
    pub fn live(&self, table: usize) -> Vec<LivePart> {
        let parts = self.members.parts.get(table).into_iter().flatten().filter(|part| part.rows > 0);
        let parts: Vec<LivePart> = parts.copied().collect();
        let is_whole = || parts.iter().map(|part| part.rows).sum::<usize>() == self.tables[table].rows;
        if !parts.is_empty() && is_whole() { parts } else { Vec::new() }
    }

    /// Those of the sources that the member does not hold alone.
    pub fn foreign(&self, sources: &Sources, member: &str) -> Sources {
        let is_own = |table| matches!(self.live(table)[..], [only] if self.members.agents[only.agent] == member);
        sources.iter().copied().filter(|&(table, _)| !is_own(table)).collect()
    }

    /// Whether the owners' policies let each of the members learn this of each source.
    pub fn allows(&self, what: Leak, sources: &Sources, to: &[String]) -> bool {
        let allows = |member: &String| {
            self.foreign(sources, member).into_iter().all(|(table, column)| match column {
                // Consent on a column covers its dummy rows. Without any, nobody has agreed.
                PADDING => sources.range((table, 0)..(table, PADDING)).next().is_some(),
                _ => self.consent.is_some_and(|it| it.audience(what, [ColumnRef { table, column }]).includes(member)),
            })
        };
        !sources.is_empty() && to.iter().all(allows)
    }

    /// The disclosure, if the policies allow it and no approval leaves it out.
    pub fn permit(&self, what: Leak, sources: &Sources, to: &[String], about: &str) -> Option<Disclosure> {
        let name = |&(table, column): &(usize, usize)| {
            let table = &self.schema.tables[table];
            table.columns.get(column).map(|column| format!("{}.{}", table.name, column.name))
        };
        if !self.allows(what, sources, to) {
            return None;
        }
        let about = format!("{about}, from {}", Vec::from_iter(sources.iter().filter_map(name)).join(", "));
        let disclosure = Disclosure { what, to: to.to_vec(), about };
        let printed = disclosure.to_string();
        if self.members.approved.as_ref().is_some_and(|approved| !approved.contains(&printed)) {
            return None;
        }
        self.permitted.borrow_mut().insert(printed);
        Some(disclosure)
    }

    /// Whether the table's rows last only as long as the query: agents hold some, or an earlier stage made it.
    pub fn is_transient(&self, table: usize) -> bool {
        self.members.parts.get(table).is_none_or(|parts| !parts.is_empty())
    }
}
