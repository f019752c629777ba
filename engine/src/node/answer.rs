//! A node's part in one query, in each of the roles that it has.

use orq_error::{Error, Result};
use orq_planner::{PlanningInputs, Prepared, QueryPlan, spelled_bytes};
use orq_policy::Governance;

use super::peers::NodePeers;
use super::sharing::ToAgents;
use super::{Node, OwnParts};
use crate::event::Event;
use crate::query::{Admitted, Delivered, Digest, Host, Report, Resources, Task, Unread, admit, last_stage, run};

/// A node, with the bytes of the earlier results that it has yet to read.
struct MemoryHost<'a> {
    node: &'a Node,
    unread_bytes: u64,
}

impl Host for MemoryHost<'_> {
    fn governance(&mut self, _: &Task) -> Result<Option<Governance>> {
        self.node.ledger.governance(&self.node.membership)
    }

    fn inputs(&mut self, prepared: &Prepared) -> Result<PlanningInputs> {
        Ok(self.node.ledger.inputs(&self.node.membership, prepared))
    }

    fn digest(&self) -> Digest {
        self.node.ledger.digest()
    }

    fn check(&mut self, plan: &QueryPlan) -> Result {
        let Node { ledger, membership, me, memory_limit, .. } = self.node;
        check_memory(ledger.memory(membership, *me, plan).saturating_add(self.unread_bytes), *memory_limit)
    }

    fn memory_limit(&self) -> u64 {
        self.node.memory_limit
    }
}

pub(crate) fn check_memory(needed: u64, limit: u64) -> Result {
    if needed <= limit {
        return Ok(());
    }
    let needed = spelled_bytes(needed as f64);
    let limit = spelled_bytes(limit as f64);
    let refusal = Error::refused(format!("this query needs {needed} of memory, and the limit is {limit}"));
    Err(refusal
        .with_code(orq_error::ErrorCode::Limit)
        .with_help("`--memory-limit`, or `memory_limit` in a program, sets it"))
}

impl Node {
    /// Admits the task with the peers, and runs it if it is to run. Only the analyst is delivered a result.
    pub fn answer(&mut self, peers: &NodePeers, task: &Task, own: &OwnParts, unread_bytes: u64) -> Result<Unread> {
        let admitted = admit(task, peers, &mut MemoryHost { node: self, unread_bytes })?;
        let plan = admitted.plan().clone();
        if !task.mode.runs() {
            return Ok(Unread::new(task, plan, None));
        }
        let is_analyst = self.me == self.membership.analyst;
        if is_analyst {
            for note in &plan.notes {
                self.listener.tell(Event::Note(note.clone()));
            }
        }
        let loaded_bytes = self.load(peers, &plan, own)?;
        let mut own_share = None;
        if self.membership.is_party(self.me) {
            let (mut report, share) = self.compute(peers, task, &admitted)?;
            report.sharing_bytes += loaded_bytes;
            if is_analyst {
                own_share = Some((report, share));
            } else {
                peers.send(self.membership.analyst, &report)?;
                peers.shares().send(self.membership.analyst, share)?;
            }
        } else if self.membership.scheme.dealer() == Some(self.me) {
            peers.deal()?;
        } else if is_analyst {
            self.play_agents(peers, &plan, own)?;
        }
        let delivered = if is_analyst { Some(self.receive(peers, &plan, own_share)?) } else { None };
        self.ledger.record(&self.membership, &plan);
        self.store.keep_only(|name| self.ledger.is_stored(name));
        Ok(Unread::new(task, plan, delivered))
    }

    fn compute(&self, peers: &NodePeers, task: &Task, admitted: &Admitted) -> Result<(Report, Vec<u8>)> {
        let streams = (0..admitted.plan().inputs().online.agents.len()).map(|agent| peers.agent(agent)).collect();
        let agents = &mut ToAgents { streams, node: self.membership.analyst };
        let host = MemoryHost { node: self, unread_bytes: 0 };
        run(task, admitted, peers, &host, Resources { store: &self.store, agents, watcher: peers })
    }

    /// `own` is the analyst's own report and share, if it is a party too.
    fn receive(&self, peers: &NodePeers, plan: &QueryPlan, own: Option<(Report, Vec<u8>)>) -> Result<Delivered> {
        let others = || (0..self.membership.scheme.parties()).filter(|&party| party != self.me);
        let (own_report, own_share) = own.unzip();
        let mut reports = others().map(|party| peers.receive(party)).collect::<Result<Vec<Report>>>()?;
        if let Some(report) = own_report {
            reports.insert(self.me, report);
        }
        let last = last_stage(plan, &reports)?;
        let length = last.result().map_or(0, |result| result.share_bytes());
        let mut shares = Vec::new();
        for party in others() {
            shares.push(peers.shares().receive_at_most(party, length)?);
        }
        if let Some(share) = own_share {
            shares.insert(self.me, share);
        }
        Ok(Delivered { last, reports, shares })
    }
}
