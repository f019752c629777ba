//! A query as fragments. They are still logical plans, and know no sizes.

use crate::context::{Disclosure, LivePart};
use crate::logical::{self, Aggregates, ColumnId, Expr, Plan};
use crate::rewrite::Rule;
use crate::stages::lineage::Lineage;
use crate::stages::members::Members;
use crate::stages::site::Site;
use crate::stages::stage::{Equality, Role};

pub struct Fragments {
    pub steps: Vec<Fragment>,
    /// The rules that have shaped the query so far.
    pub rules: Vec<Rule>,
    /// What the parties compute last, from the fragments' tables.
    pub rest: logical::Query,
}

/// A part of a query that makes one derived table.
#[derive(Clone, Debug)]
pub struct Fragment {
    pub action: Action,
    pub columns: Vec<ColumnId>,
    pub lineage: Lineage,
    pub disclosure: Option<Disclosure>,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Owners compute the table. With a disclosure, their outputs are not padded.
    Local(OwnerTask),
    Match(MatchTask),
    /// Owners publish their keys. Unless their rows are aligned, each makes a table of its own.
    Publish {
        sides: Vec<PublishTask>,
        is_aligned: bool,
    },
    /// The table is a further one of the publication before it.
    Published,
    /// The parties shuffle the plan's rows, and open which are valid.
    Trim {
        plan: Plan,
        columns: Vec<ColumnId>,
    },
    /// The parties sort the plan's rows, and open the boundaries of the groups.
    OpenGroups {
        plan: Plan,
        keys: Vec<(ColumnId, Expr)>,
        aggregates: Aggregates,
    },
}

/// What owners compute on their own rows.
#[derive(Clone, Debug)]
pub struct OwnerTask {
    pub plan: Plan,
    pub columns: Vec<ColumnId>,
    pub site: Site,
    /// Whether each owner's rows are its own groups.
    pub is_partial: bool,
}

/// Two owners join their rows.
#[derive(Clone, Debug)]
pub struct MatchTask {
    pub sides: [OwnerTask; 2],
    /// How many of each side's first columns are keys.
    pub keys: usize,
    pub is_blind: bool,
    pub is_padded: bool,
}

/// One relation's part in a publication.
#[derive(Clone, Debug)]
pub struct PublishTask {
    pub task: OwnerTask,
    /// How many of the task's first columns are keys.
    pub keys: usize,
    pub role: Role,
    pub on: Vec<Equality>,
}

impl OwnerTask {
    /// Who runs the task, each with its rows of the table that they hold in parts.
    pub fn runners(&self, members: &Members<'_>) -> Vec<LivePart> {
        match self.site {
            Site::Agent(agent) => vec![LivePart { agent, rows: 0, padded: false }],
            Site::Parts(table) => members.live_parts(table),
            Site::Public | Site::Parties => Vec::new(),
        }
    }
}

impl PublishTask {
    /// The column at this place of the task's table, where the valid bit comes first.
    pub fn column(&self, place: usize) -> ColumnId {
        self.task.columns[place - 1]
    }
}
