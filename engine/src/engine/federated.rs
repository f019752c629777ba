//! Queries with the owners online. They share what one query needs, and the parties keep nothing of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use orq_owner::{Holding, Holdings};
use orq_planner::{Explanation, LivePart, Members, Placement, TableRead, TableSize};
use orq_runtime::{Stopwatch, measured, with_context};

use super::Engine;
use crate::script::Task;
use crate::{Answer, Error, ErrorKind, Event, Result, Scheme, Stats};

/// For each table that a query reads, each owner's name and rows.
type Parts = BTreeMap<usize, Vec<(String, usize)>>;

/// Each owner's part of the tables that a script reads.
pub(super) type Online = BTreeMap<usize, Vec<Arc<Holding>>>;

/// Places the query, and calls `then` with that.
fn placed<T>(
    scheme: Scheme,
    task: &Task<'_>,
    sql: &str,
    held: &Parts,
    then: impl FnOnce(&Placement<'_>) -> Result<T>,
) -> Result<T> {
    let mut agents: Vec<String> = held.values().flatten().map(|(owner, _)| owner.clone()).collect();
    agents.extend(task.prepared.trusted().into_iter().map(String::from));
    agents.sort();
    agents.dedup();
    let tables = task.prepared.schema().tables.len();
    let (mut parts, mut sizes) = (vec![Vec::new(); tables], vec![TableSize::default(); tables]);
    for (&table, owners) in held {
        let part = |(owner, rows): &(String, usize)| LivePart {
            agent: agents.partition_point(|it| it < owner),
            rows: *rows,
            padded: false,
        };
        parts[table] = owners.iter().map(part).collect();
        sizes[table].rows = owners.iter().map(|(_, rows)| rows).sum();
    }
    let parties = (0..scheme.parties()).map(|party| format!("party{party}"));
    let onlookers = Vec::from_iter(parties.chain(scheme.dealer().map(|_| "dealer".into())).chain(["analyst".into()]));
    let members =
        Members { agents: &agents, parts: &parts, onlookers: &onlookers, clear: &*Scheme::Clear.cost_model() };
    with_context(scheme, &task.options, &sizes, &|_| false, |context| {
        then(&task.prepared.place(context, &members).map_err(|error| Error::in_sql(&error, sql))?)
    })
}

impl Engine {
    pub(super) fn open_parts(&self, wanted: &[TableRead]) -> Result<Online> {
        let parts = self.owners.open(wanted, true, &|event| self.listener.tell(event))?;
        Ok(wanted.iter().map(|read| read.table).zip(parts).collect())
    }

    pub(super) fn federated_explanation(&self, task: &Task<'_>, sql: &str) -> Result<Explanation> {
        let of_table = |read: &TableRead| {
            let (names, mut rows) = (self.owners.names(read.table), self.owners.count(read.table)?);
            // An assumed count is spread evenly over the table's owners.
            if let [all] = rows[..] {
                rows = (0..names.len()).map(|owner| (all + owner) / names.len()).collect();
            }
            Ok((read.table, names.into_iter().zip(rows).collect()))
        };
        let held = task.prepared.reads.iter().map(of_table).collect::<Result<_>>()?;
        placed(self.scheme, task, sql, &held, |placement| Ok(placement.explanation.clone()))
    }

    pub(super) fn federated_answer(&mut self, task: &Task<'_>, sql: &str, online: &Online) -> Result<Answer> {
        let (stopwatch, mut held, mut own) = (Stopwatch::start(), Parts::new(), BTreeMap::<String, Holdings>::new());
        for &TableRead { table, .. } in &task.prepared.reads {
            for (owner, part) in self.owners.names(table).into_iter().zip(online.get(&table).into_iter().flatten()) {
                held.entry(table).or_default().push((owner.clone(), part.count()));
                own.entry(owner).or_default().insert(table, part.clone());
            }
        }
        let (parties, listener) = (&mut self.parties, &self.listener);
        placed(self.scheme, task, sql, &held, |placement| {
            let tables = Vec::from_iter(placement.members().agents.iter().map(|it| own.remove(it).unwrap_or_default()));
            task.prepared.verdict.notices.iter().for_each(|notice| listener.tell(Event::Note(notice.clone())));
            let mut stats = Stats::default();
            let run = parties.run_stages(placement, &tables, &mut stats, &|event| listener.tell(event))?;
            stopwatch.add_to(&mut stats);
            stats.input_rows = held.values().flatten().map(|(_, rows)| *rows as u64).sum();
            stats.reveal(run.disclosures.into_iter().map(|it| (it.what.name().to_owned(), it.to)));
            let plan = run.last.result().ok_or_else(|| Error::new(ErrorKind::Failed, "no stage gives a result"))?;
            let rows = run.rows?;
            if !task.explains {
                return Ok(Answer::of_query(plan, rows, stats));
            }
            let (mut explanation, batches) =
                (plan.explanation.clone(), run.executions.iter().map(|it| &it.batches[..]));
            explanation.set_measured(measured(&stats, &Vec::from_iter(batches)));
            Ok(Answer::of_explanation(explanation, stats))
        })
    }
}
