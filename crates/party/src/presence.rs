//! The agents that take part in a query, and the rows that they hold. Like the rest of a basis, this is public.

use orq_mpc::Scheme;
use orq_planner::{LivePart, Members, Options, Placement, Prepared};
use serde::{Deserialize, Serialize};

use crate::basis::{Basis, Question};
use crate::{Error, Result};

/// Of a table with live parts. Only what their owners share must keep the parties' own limit.
const MAX_LIVE_ROWS: u64 = 1 << 40;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Presence {
    /// The owners of live parts, and the trusted members whose agents are running.
    pub agents: Vec<String>,
    pub parts: Vec<Part>,
    /// The parties, the dealer and the analyst.
    pub onlookers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub table: usize,
    pub agent: usize,
    pub count: Count,
}

/// What an agent says of the size of a part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Count {
    pub rows: u64,
    pub padded: bool,
}

/// What each party first tells an agent. The agent answers with the rows of its parts, and is then told those of all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub question: Question,
    /// Otherwise it is only explained.
    pub runs: bool,
    /// With no rows in the live parts yet.
    pub basis: Basis,
}

impl Presence {
    pub(crate) fn parts_of(&mut self, agent: usize) -> impl Iterator<Item = &mut Part> {
        self.parts.iter_mut().filter(move |part| part.agent == agent)
    }
}

impl Basis {
    /// Cuts the query into stages, and calls `then` with them. `sql` is for messages.
    pub(crate) fn place<T>(
        &self,
        scheme: Scheme,
        (prepared, options, sql): (&Prepared<'_>, &Options, &str),
        then: impl FnOnce(&Placement<'_>) -> Result<T>,
    ) -> Result<T> {
        let (tables, misfit) =
            (&prepared.schema().tables, || Error::failed("the parties' tables are not those of the schema"));
        let Presence { agents, parts, onlookers } =
            self.presence.as_ref().filter(|_| self.tables.len() == tables.len()).ok_or_else(misfit)?;
        let (mut whole, mut live) = (self.clone(), vec![Vec::new(); tables.len()]);
        let mut totals = Vec::from_iter(self.tables.iter().map(|size| u64::from(size.rows)));
        for &Part { table, agent, count: Count { rows, padded } } in parts {
            let size = whole.tables.get_mut(table).filter(|_| agent < agents.len()).ok_or_else(misfit)?;
            (totals[table], size.padded) = (totals[table].saturating_add(rows), size.padded || padded);
            if totals[table] > MAX_LIVE_ROWS {
                return Err(Error::refused(format!("{} has more than {MAX_LIVE_ROWS} rows", tables[table].name)));
            }
            live[table].push(LivePart { agent, rows: rows as usize, padded });
        }
        let members = Members { agents, parts: &live, onlookers, clear: &*Scheme::Clear.cost_model() };
        whole.plan_with(totals, scheme, options, |context| {
            then(&prepared.place(context, &members).map_err(|error| Error::in_sql(&error, sql))?)
        })
    }
}
