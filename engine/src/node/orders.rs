//! How an owner's order of its rows reaches the parties, who verify it before any plan applies it.

use std::sync::Arc;

use orq_catalog::TableData;
use orq_circuit::OwnerOrder;
use orq_error::Result;
use orq_planner::{Options, QueryPlan};

use super::ledger::HeldPart;
use super::peers::NodePeers;
use super::sharing::{OwnParts, Transfer, rows_of};
use super::state::Node;
use crate::exec::{OfferedOrder, OrderCheck, PlainPiece, Store, order_form, with_context};
use crate::query::Peers;

impl Node {
    /// Puts this member's part, with dummies up to `rows` rows, in each of its orders. The time that this takes depends on
    /// the values, so it must not fall between two messages of a call.
    pub fn prepare_orders(&mut self, table: usize, data: &TableData, rows: usize) -> Result {
        let schema = &self.membership.schema;
        let mut orders = Vec::new();
        for order in schema.orders(table, rows) {
            orders.push(PlainPiece::of_order(&schema.tables[table], data, &order, rows)?);
        }
        self.own_orders.insert(table, orders);
        Ok(())
    }

    /// Shares and verifies one of the plan's orders. Gives the bytes that this party received and sent for it.
    pub(super) fn load_order(
        &mut self,
        peers: &NodePeers,
        plan: &QueryPlan,
        name: OwnerOrder,
        own: &OwnParts,
    ) -> Result<u64> {
        let scheme = self.membership.scheme;
        let place = name.part as usize;
        let HeldPart { member, part } = &self.ledger.tables[name.table as usize].parts[place];
        let table = &self.membership.schema.tables[part.table];
        let order = &plan.inputs().parts[part.table].parts[place].orders[name.order as usize];
        let length = order.length(table, part.rows());

        let prepared = self.own_orders.get(&part.table).and_then(|orders| orders.get(name.order as usize));
        let mut made = None;
        if *member == self.me && prepared.is_none() {
            made = Some(PlainPiece::of_order(table, &*rows_of(own, part)?, order, part.rows())?);
        }
        let plain = made.as_ref().or(prepared.filter(|_| *member == self.me));
        let mut transfer = Transfer::new(peers);
        let sources = transfer.pass(self, *member, plain, length, order_form(length))?;
        let received = transfer.finish()?;
        drop(made);
        if scheme.dealer() == Some(self.me) {
            peers.deal()?;
        }
        let Some(sources) = sources else { return Ok(0) };

        let check = with_context(scheme, &Options::default(), self.plan_memory, &[], &|_| false, |context| {
            OrderCheck::new(table, part.rows(), part.padded, order, context)
        })?;
        let offered = OfferedOrder {
            owner: &part.owner,
            sources: Arc::new(sources),
            piece: &|piece| self.store.piece(part.table, place, piece),
            temp_dir: self.store.temp_dir(),
        };
        let verified = peers.compute(|protocol| check.run(protocol, offered, peers))?;
        self.store.insert_order(name, &verified.outcome)?;
        Ok(received + verified.metrics.bytes_sent)
    }
}
