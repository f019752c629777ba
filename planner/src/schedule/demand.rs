//! Which nodes are needed, and in how wide a ring. Both are pushed down from the outputs, since narrowing a share is
//! free and widening it is not.

use orq_catalog::SqlError;
use orq_circuit::{Fingerprint, Kind, NodeId, Nodes, Op};
use orq_cost::{INPUT_RING_BITS, MAX_RING_BITS};
use rustc_hash::FxHashMap;

#[derive(Debug)]
pub(super) struct Demand {
    /// Zero for a node that nothing needs, and one for a plane or an order that is needed.
    widths: Vec<u16>,
    /// The sorts that can be stored, each with whether it is.
    pub names: FxHashMap<NodeId, (Fingerprint, bool)>,
}

impl Demand {
    pub fn new(
        nodes: &Nodes,
        roots: &[NodeId],
        names: FxHashMap<NodeId, (Fingerprint, bool)>,
    ) -> Result<Demand, SqlError> {
        let mut demand = Demand { widths: vec![0; nodes.count()], names };
        for root in roots.iter() {
            demand.widths[root.index()] = 1;
        }
        for id in nodes.ids().rev() {
            if !demand.is_live(id) {
                continue;
            }
            let width = if let Op::Pick { bit, .. } = nodes.get(id).op { bit + 1 } else { demand.width(id) };
            for &arg in demand.args(nodes, id) {
                let node = nodes.get(arg);
                let needed = if node.kind == Kind::Numbers || node.op == Op::ArithmeticToBits { width } else { 1 };
                if needed > MAX_RING_BITS {
                    let message = format!("a step needs {needed} bits, over the limit of {MAX_RING_BITS}");
                    return Err(SqlError::limit(message).help("bound its columns with CHECK (... BETWEEN ... AND ...)"));
                }
                demand.widths[arg.index()] = demand.widths[arg.index()].max(needed as u16);
            }
        }
        Ok(demand)
    }

    pub fn is_live(&self, id: NodeId) -> bool {
        self.widths[id.index()] > 0
    }

    pub fn is_loaded(&self, id: NodeId) -> bool {
        self.names.get(&id).is_some_and(|(_, is_stored)| *is_stored)
    }

    pub fn width(&self, id: NodeId) -> u32 {
        self.widths[id.index()].into()
    }

    pub fn args<'a>(&self, nodes: &'a Nodes, id: NodeId) -> &'a [NodeId] {
        let node = nodes.get(id);
        match node.op {
            Op::Widen if self.width(id) <= INPUT_RING_BITS => &node.args[..1],
            Op::Widen => &node.args[1..],
            Op::BitsToArithmetic => &node.args[..node.args.len().min(self.width(id) as usize)],
            Op::Sort(_) if self.is_loaded(id) => &[],
            _ => node.args,
        }
    }
}
