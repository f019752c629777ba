//! Which nodes are needed, and in how wide a ring. Both are pushed down from the outputs, since narrowing a share is
//! free and widening it is not.

use orq_catalog::SqlError;
use orq_circuit::{Kind, NodeId, Nodes, Op};
use orq_cost::{INPUT_RING_BITS, MAX_RING_BITS};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::context::StoredName;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Liveness {
    /// The width is zero for a node that nothing needs, and one for a plane or a permutation that is needed.
    widths: Vec<u16>,
    /// The names of the sorts that can be stored.
    pub stored_names: FxHashMap<NodeId, StoredName>,
}

impl Liveness {
    pub fn new(nodes: &Nodes, roots: &[NodeId], stored_names: FxHashMap<NodeId, StoredName>) -> Result<Self, SqlError> {
        let mut liveness = Liveness { widths: vec![0; nodes.count()], stored_names };
        for root in roots {
            liveness.widths[root.index()] = 1;
        }
        for id in nodes.ids().rev() {
            if !liveness.is_live(id) {
                continue;
            }
            let width = liveness.operand_width(nodes, id);
            for &arg in liveness.args(nodes, id) {
                let node = nodes.get(arg);
                let needed = if node.kind == Kind::Numbers || node.op == Op::ArithmeticToBits { width } else { 1 };
                if needed > MAX_RING_BITS {
                    let message = format!("a step needs {needed} bits, over the limit of {MAX_RING_BITS}");
                    return Err(SqlError::limit(message).help("bound its columns with CHECK (... BETWEEN ... AND ...)"));
                }
                liveness.widths[arg.index()] = liveness.widths[arg.index()].max(needed as u16);
            }
        }
        Ok(liveness)
    }

    pub fn is_live(&self, id: NodeId) -> bool {
        self.widths[id.index()] > 0
    }

    pub fn live_nodes<'a>(&'a self, nodes: &'a Nodes) -> impl DoubleEndedIterator<Item = NodeId> + 'a {
        nodes.ids().filter(|&id| self.is_live(id))
    }

    /// Whether the node is a sort that comes from the store.
    pub fn is_loaded(&self, id: NodeId) -> bool {
        self.stored_names.get(&id).is_some_and(|name| name.is_stored)
    }

    pub fn width(&self, id: NodeId) -> u32 {
        self.widths[id.index()].into()
    }

    /// The bits that a node reads of the numbers among its arguments.
    pub fn operand_width(&self, nodes: &Nodes, id: NodeId) -> u32 {
        match nodes.get(id).op {
            Op::Pick { bit, .. } => bit + 1,
            Op::Sort(shape) => shape.key_bits.max(1) as u32,
            _ => self.width(id),
        }
    }

    /// The arguments that a node reads at its width, which may be fewer than it has.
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
