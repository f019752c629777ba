//! How owners' rows reach the parties: as columns that the parties keep, or through agents for one query.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use orq_catalog::TableData;
use orq_error::{Error, Result};
use orq_mpc::blocks::Blocked;
use orq_mpc::{Form, InputCheck, SharedInput};
use orq_net::{Stream, framed_length};
use orq_planner::QueryPlan;

use super::ledger::{HeldPart, HeldTable, Ledger, TablePart};
use super::membership::Membership;
use super::peers::NodePeers;
use super::state::Node;
use crate::exec::{Piece, PlainPiece, Watcher, pieces};
use crate::owner::{Agent, Holding, Holdings, Links, Pace};
use crate::query::Peers;

/// The parts that a node's owners hold, by table and owner.
pub(crate) type OwnParts = BTreeMap<(usize, String), Arc<Holding>>;

/// One piece that an owner is to share.
struct Load<'a> {
    member: usize,
    part: &'a TablePart,
    /// This is the part's place among those of its table.
    place: usize,
    piece: Piece,
}

/// Lists the pieces that the plan reads and the parties lack, in the order in which they are sent.
fn loads<'a>(ledger: &'a Ledger, membership: &Membership, plan: &QueryPlan) -> Vec<Load<'a>> {
    let mut loads = Vec::new();
    if membership.is_federated {
        return loads;
    }
    for read in &plan.reads {
        let HeldTable { parts, shared, .. } = &ledger.tables[read.table];
        for (place, HeldPart { member, part }) in parts.iter().enumerate() {
            if !part.is_read_by(plan.scans()) {
                continue;
            }
            let shared = shared.get(&place);
            let lacking = &read.columns - shared.unwrap_or(&BTreeSet::new());
            let needs_valid = part.padded && shared.is_none();
            for piece in pieces(&membership.schema.tables[read.table], lacking.iter().copied(), needs_valid) {
                loads.push(Load { member: *member, part, place, piece });
            }
        }
    }
    loads
}

fn holding_of<'a>(own: &'a OwnParts, part: &TablePart) -> Result<&'a Holding> {
    let holding = own.get(&(part.table, part.owner.clone()));
    holding.map(Arc::as_ref).ok_or_else(|| Error::failed("an owner has not opened its table"))
}

/// Gives the rows of a part that this node holds, without the columns in its spool.
pub(super) fn rows_of(own: &OwnParts, part: &TablePart) -> Result<Arc<TableData>> {
    holding_of(own, part)?.rows(&[])
}

/// Pieces on their way from owners to the parties.
pub(super) struct Transfer<'a> {
    peers: &'a NodePeers,
    stream: Stream,
    /// Only a party has this, and only once a piece has come.
    check: Option<InputCheck>,
    received: u64,
}

impl<'a> Transfer<'a> {
    pub fn new(peers: &'a NodePeers) -> Transfer<'a> {
        Transfer { peers, stream: peers.shares(), check: None, received: 0 }
    }

    /// Passes one piece from `member`, who alone has it in the `plain`. A party is given its shares.
    pub fn pass(
        &mut self,
        node: &Node,
        member: usize,
        plain: Option<&PlainPiece>,
        rows: usize,
        form: Form,
    ) -> Result<Option<SharedInput>> {
        let scheme = node.membership.scheme;
        let is_party = node.membership.is_party(node.me);
        let mut mine = Blocked::empty_like(&Vec::new());
        if let Some(plain) = plain {
            plain.send(scheme, |party, message| {
                if party == node.me {
                    node.store.append(&mut mine, message)
                } else {
                    Ok(self.stream.send(party, message)?)
                }
            })?;
        } else if is_party {
            for length in SharedInput::message_lengths(scheme, node.me, rows, form) {
                self.received += framed_length(length);
                node.store.append(&mut mine, self.stream.receive(member, length)?)?;
            }
        }
        if !is_party {
            return Ok(None);
        }
        let input = SharedInput::open(scheme, node.me, rows, form, Arc::new(mine))?;
        self.check.get_or_insert_with(|| InputCheck::new(scheme, node.me)).add(&input)?;
        Ok(Some(input))
    }

    /// Checks that the parties' shares agree. Gives the bytes that came to this party.
    pub fn finish(self) -> Result<u64> {
        if let Some(check) = self.check {
            check.finish(&mut self.peers.control())?;
        }
        Ok(self.received)
    }
}

impl Node {
    /// Has each owner in turn share what the plan reads and the parties lack. Gives the bytes that this took at a party.
    pub(super) fn load(&mut self, peers: &NodePeers, plan: &QueryPlan, own: &OwnParts) -> Result<u64> {
        let mut transfer = Transfer::new(peers);
        for Load { member, part, place, piece } in loads(&self.ledger, &self.membership, plan) {
            let form = piece.form(&self.membership.schema.tables[part.table]);
            let data;
            let mut plain = None;
            if member == self.me {
                let holding = holding_of(own, part)?;
                data = holding.rows(&[])?;
                plain = Some(PlainPiece::of_part(&data, holding.spool(), piece, part.rows())?);
            }
            if let Some(input) = transfer.pass(self, member, plain.as_ref(), part.rows(), form)? {
                self.store.insert(part.table, place, piece, input);
            }
        }
        let mut bytes = transfer.finish()?;
        for order in self.ledger.lacking_orders(plan) {
            bytes += self.load_order(peers, plan, order, own)?;
        }
        Ok(bytes)
    }

    /// Plays every agent of the plan, each on a thread of its own.
    pub(super) fn play_agents(&self, peers: &NodePeers, plan: &QueryPlan, own: &OwnParts) -> Result {
        let scheme = self.membership.scheme;
        let play = |me: usize, name: &String| {
            let parts = own.iter().filter(|((_, owner), _)| owner == name);
            let tables = Holdings::from_iter(parts.map(|((table, _), holding)| (*table, holding.clone())));
            let links = &mut ToParties(peers.agent(me));
            // The others must hear of a panic too, or they would wait for ever.
            let agent =
                AssertUnwindSafe(|| Agent { scheme, plan, me, tables: &tables, links, pace: Pace::default() }.run());
            let outcome = catch_unwind(agent).unwrap_or_else(|_| Err(Error::failed("an owner met an internal fault")));
            if let Err(error) = &outcome {
                peers.failed(error);
            }
            outcome
        };
        thread::scope(|scope| {
            let agents = plan.inputs().online.agents.iter().enumerate();
            let threads = Vec::from_iter(agents.map(|(me, name)| scope.spawn(move || play(me, name))));
            for thread in threads {
                thread.join().unwrap_or(Ok(()))?;
            }
            Ok(())
        })
    }
}

/// A party's streams to the agents, which all run at one node.
pub(super) struct ToAgents {
    pub streams: Vec<Stream>,
    pub node: usize,
}

impl Links for ToAgents {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> Result {
        Ok(self.streams[peer].send(self.node, message)?)
    }

    fn receive(&mut self, peer: usize, length: usize) -> Result<Vec<u8>> {
        Ok(self.streams[peer].receive(self.node, length)?)
    }
}

struct ToParties(Stream);

impl Links for ToParties {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> Result {
        Ok(self.0.send(peer, message)?)
    }

    fn receive(&mut self, peer: usize, length: usize) -> Result<Vec<u8>> {
        Ok(self.0.receive(peer, length)?)
    }
}
