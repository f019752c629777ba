//! A node's part in one query, in each of the roles that it has.

use orq_error::{Result, lock};
use orq_planner::QueryPlan;

use super::host::MemoryHost;
use super::peers::NodePeers;
use super::sharing::{OwnParts, ToAgents};
use super::state::Node;
use crate::event::Event;
use crate::query::{Admitted, Delivered, Host, Resources, ResultShare, Task, Unread, admit, run};

impl Node {
    /// Refuses a script if the policies refuse any of its queries, or the budgets cannot pay for all, so that none of
    /// it runs. The refusal is logged.
    pub fn check_script(&self, tasks: &[Task]) -> Result {
        let mut governance = self.governance();
        for task in tasks {
            let prepared = match task.prepare(governance.clone()) {
                Ok(prepared) => prepared,
                refusal => MemoryHost::new(self, 0).audit(task, refusal)?,
            };
            if let (Some(governance), Some(noise)) = (&mut governance, &prepared.verdict.noise)
                && task.mode.runs()
            {
                governance.charge(&noise.owners, noise.charge);
            }
        }
        Ok(())
    }

    /// Admits the task with the peers, and runs it if it is to run. Only the analyst is delivered a result.
    pub fn answer(&mut self, peers: &NodePeers, task: &Task, mut own: OwnParts, unread_bytes: u64) -> Result<Unread> {
        let admitted = admit(task, peers, &mut MemoryHost::new(self, unread_bytes))?;
        let plan = admitted.plan().clone();
        if !task.mode.runs() {
            return Ok(Unread::new(task, plan, None));
        }
        let analyst = self.membership.analyst;
        if self.me == analyst {
            for note in &plan.notes {
                self.listener.tell(Event::Note(note.clone()));
            }
        }
        if let Some(entry) = lock(&self.audit).open_entry()
            && let Some(result) = plan.guessed_result()
        {
            entry.will_reveal_result(result, &self.membership.names[analyst]);
        }
        let loaded_bytes = self.load(peers, &plan, &own)?;
        // Rows that have been shared take no memory from the plan.
        if !self.membership.is_federated {
            own.clear();
        }
        let mut own_share = None;
        if self.membership.is_party(self.me) {
            let mut share = self.compute(peers, task, &admitted)?;
            share.report.sharing_bytes += loaded_bytes;
            // No share of a result leaves before the log has it.
            lock(&self.audit).end(None)?;
            if self.me == analyst {
                own_share = Some(share);
            } else {
                peers.send(analyst, &share.report)?;
                peers.shares().send(analyst, share.bytes)?;
            }
        } else if self.membership.scheme.dealer() == Some(self.me) {
            peers.deal()?;
        } else if self.me == analyst {
            self.play_agents(peers, &plan, &own)?;
        }
        let delivered = if self.me == analyst { Some(self.receive(peers, &plan, own_share)?) } else { None };
        self.ledger.record(&self.membership, &plan);
        self.store.keep_only(|name| self.ledger.is_stored(name));
        Ok(Unread::new(task, plan, delivered))
    }

    fn compute(&self, peers: &NodePeers, task: &Task, admitted: &Admitted) -> Result<ResultShare> {
        let agent_count = admitted.plan().inputs().online.agents.len();
        let streams = (0..agent_count).map(|agent| peers.agent(agent)).collect();
        let agents = &mut ToAgents { streams, node: self.membership.analyst };
        let mut host = MemoryHost::new(self, 0);
        host.count_key_checks(admitted.plan());
        run(task, admitted, peers, &host, Resources { store: &self.store, agents, watcher: peers })
    }

    /// The analyst has its `own` share if it is a party too.
    fn receive(&self, peers: &NodePeers, plan: &QueryPlan, mut own: Option<ResultShare>) -> Result<Delivered> {
        let mut reports = Vec::new();
        for party in 0..self.membership.scheme.parties() {
            match &own {
                Some(own) if party == self.me => reports.push(own.report.clone()),
                _ => reports.push(peers.receive(party)?),
            }
        }
        Delivered::receive(plan, reports, |party, length| match own.take_if(|_| party == self.me) {
            Some(own) => Ok(own.bytes),
            None => Ok(peers.shares().receive_at_most(party, length)?),
        })
    }
}
