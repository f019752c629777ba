//! The physical plan: the tree of operators that lowering has emitted, with the algorithms that each one uses.

use orq_cost::SortShape;

use super::grouping::{DomainGrouping, GroupingAlgorithm};
use super::join::{JoinAlgorithm, PairingAlgorithm};
use crate::logical::JoinKind;

/// A tree of operators. Inputs come before the operators that read them, and the last operator is the root.
#[derive(Clone, Debug, Default)]
pub struct PhysicalPlan {
    pub operators: Vec<Operator>,
}

#[derive(Clone, Debug)]
pub struct Operator {
    pub kind: OperatorKind,
    /// The inputs go by their places in the plan.
    pub inputs: Vec<usize>,
    /// The owners that run the operator in the clear. Without any, the parties run it.
    pub owners: Option<String>,
    pub rows: usize,
    /// The bits in a row of the output.
    pub width: usize,
    /// The algorithms come in the order in which they were emitted.
    pub methods: Vec<Method>,
}

/// What an operator computes. Expressions are kept as SQL text, which only people read.
#[derive(Clone, Debug, PartialEq)]
pub enum OperatorKind {
    Scan {
        table: usize,
        name: String,
    },
    Values,
    Filter {
        conditions: String,
    },
    Compute {
        exprs: String,
    },
    Join {
        kind: JoinKind,
        on: JoinPredicate,
    },
    /// Gives each left row aggregates over the right rows that match it.
    GroupJoin {
        aggregates: String,
        on: JoinPredicate,
    },
    Aggregate {
        aggregates: String,
        keys: String,
    },
    Window {
        calls: String,
    },
    Limit(RowSelection),
    Union,
    /// Keeps at most so many rows of each person.
    Cap {
        person: String,
        rows: u32,
    },
    /// Adds columns of noise.
    Draw {
        columns: String,
    },
    /// Ends a mechanism, and lets only these columns through.
    Release {
        columns: String,
    },
    /// Copies the rows once for each value of a column.
    Repeat {
        column: String,
    },
    /// Sorts and encodes the rows for the analyst.
    Result(RowSelection),
    /// Finds whether a key of a table repeats.
    KeyCheck {
        table: String,
    },
    /// Verifies an order that an owner has shared.
    OrderCheck,
    /// Ends a stage by shuffling the rows, so that the invalid ones can be dropped in the open.
    Trim,
    /// Ends a stage by sorting the rows into groups whose boundaries are opened.
    OpenGroups,
    /// Reads a table that owners have computed and shared.
    Share,
    /// Reads a table that the parties have kept from an earlier stage.
    Keep,
    /// Joins the rows of owners, who do so among themselves.
    Match,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JoinPredicate {
    /// The text is empty for a cross join.
    pub text: String,
    /// The names of the columns that it equates with something other than a constant.
    pub equated_columns: Vec<String>,
}

/// `ORDER BY`, `LIMIT` and `OFFSET`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowSelection {
    pub order: String,
    pub count: Option<usize>,
    pub offset: usize,
}

/// An algorithm that an operator uses.
#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    Join(JoinAlgorithm),
    Pairing(PairingAlgorithm),
    Grouping(GroupingAlgorithm),
    DomainGrouping {
        algorithm: DomainGrouping,
        groups: usize,
    },
    Sort(SortShape),
    /// The rows have the order in which their owner has sorted them.
    OwnerOrder,
    /// Sorted runs of so many rows in all are merged in blocks.
    BlockMerge {
        rows: usize,
    },
    /// Settled and recent rows are aligned apart.
    PartsApart,
    KeysInPlace,
    /// The parties load the permutation of a sort that an earlier query or an index has stored.
    StoredSort {
        rows: usize,
    },
    /// An online member sorts in the clear, and shares the permutation.
    AgentSort {
        rows: usize,
        agent: String,
    },
    /// Dummy rows are dropped until this many rows are left.
    Trim {
        rows: usize,
    },
    /// No person can have more rows than the cap allows, so it needs no sort.
    WithinCap,
    /// An earlier operator has computed this release.
    SameRelease,
    /// The rows that repeat a key become dummies, and nobody is told.
    DropRepeats,
    LateFetch,
    RankText,
    /// Keys are ranked in the smaller relations that they come from.
    RankKeys,
    /// The analyst computes the outputs of these names.
    AnalystComputes(Vec<String>),
    AnalystSorts,
    OwnerJoin(OwnerJoin),
}

/// How online owners join their rows, or prepare a join, without the parties.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnerJoin {
    PrivateSetIntersection,
    OpenKeys,
    AlignedOnPublicKeys,
    /// An owner publishes its keys and keeps all its rows.
    PublishedKeys,
    /// An owner drops the rows whose public keys have no match.
    PredicateTransfer,
}

impl Operator {
    pub fn new(kind: OperatorKind, inputs: &[usize]) -> Operator {
        Operator { kind, inputs: inputs.to_vec(), owners: None, rows: 0, width: 0, methods: Vec::new() }
    }

    pub fn join_predicate(&self) -> Option<&JoinPredicate> {
        match &self.kind {
            OperatorKind::Join { on, .. } | OperatorKind::GroupJoin { on, .. } => Some(on),
            _ => None,
        }
    }

    pub fn forms_all_pairs(&self) -> bool {
        self.methods.contains(&Method::Pairing(PairingAlgorithm::AllPairs))
    }
}

impl Method {
    /// Whether this is a sort of so many rows by a key. A shuffle has no key.
    fn sorts(&self, count: usize) -> bool {
        match self {
            Method::Sort(shape) => shape.rows == count && shape.key_bits > 0,
            Method::StoredSort { rows } | Method::BlockMerge { rows } => *rows == count,
            _ => false,
        }
    }
}

impl PhysicalPlan {
    pub fn root(&self) -> usize {
        self.operators.len() - 1
    }

    /// The operator that is charged for a gate with this label. A gate that no operator has claimed goes to the root.
    pub fn charged_for(&self, label: u32) -> usize {
        self.root().min(label as usize)
    }

    /// Records that a sort, which was planned for the operator with this label, is loaded from the store.
    pub fn use_stored_sort(&mut self, label: u32, rows: usize) {
        let operator = self.charged_for(label);
        let methods = &mut self.operators[operator].methods;
        methods.retain(|method| !method.sorts(rows));
        methods.push(Method::StoredSort { rows });
    }

    /// Records that a permutation, which the operator with this label loads, comes from an agent.
    pub fn use_agent_sort(&mut self, label: u32, rows: usize, agent: &str) {
        let operator = self.charged_for(label);
        let methods = &mut self.operators[operator].methods;
        methods.retain(|method| *method != Method::StoredSort { rows });
        methods.push(Method::AgentSort { rows, agent: agent.to_owned() });
    }

    pub fn note_at_root(&mut self, method: Method) {
        let root = self.root();
        self.operators[root].methods.push(method);
    }

    /// Makes the checks of keys, which no operator reads, inputs of the root.
    pub fn attach_key_checks(&mut self) {
        let root = self.root();
        for place in 0..root {
            if matches!(self.operators[place].kind, OperatorKind::KeyCheck { .. }) {
                self.operators[root].inputs.push(place);
            }
        }
    }

    /// Has owners run the whole plan in the clear, where the choice of algorithms is of no interest.
    pub fn run_at(&mut self, owners: &str) {
        for operator in &mut self.operators {
            operator.owners = Some(owners.to_owned());
            operator.methods.clear();
        }
    }

    /// Hangs the plan of an earlier stage below the parties' scan of the table that it made. The earlier operators come
    /// first. Returns false, and changes nothing, if there is no such scan.
    pub fn graft(&mut self, table: usize, earlier: &PhysicalPlan) -> bool {
        let is_scan = |operator: &Operator| {
            matches!(operator.kind, OperatorKind::Scan { table: scanned, .. } if scanned == table)
                && operator.owners.is_none()
        };
        let Some(scan) = self.operators.iter().position(is_scan) else { return false };
        self.prepend(earlier);
        let is_from_owners = earlier.operators[earlier.root()].owners.is_some();
        let scan = &mut self.operators[earlier.operators.len() + scan];
        scan.kind = if is_from_owners { OperatorKind::Share } else { OperatorKind::Keep };
        scan.inputs = vec![earlier.root()];
        true
    }

    /// Adds a root at which owners join the rows of `left` with those of this plan. The operators of `left` come first.
    pub fn join_at_owners(&mut self, left: &PhysicalPlan, method: OwnerJoin, rows: usize) {
        self.prepend(left);
        let inputs = [left.root(), self.root()];
        let sides = inputs.map(|input| &self.operators[input]);
        let join = Operator {
            owners: Some(sides.map(|side| side.owners.clone().unwrap_or_default()).join(" and ")),
            rows,
            width: sides[0].width + sides[1].width,
            methods: vec![Method::OwnerJoin(method)],
            ..Operator::new(OperatorKind::Match, &inputs)
        };
        self.operators.push(join);
    }

    fn prepend(&mut self, earlier: &PhysicalPlan) {
        for input in self.operators.iter_mut().flat_map(|operator| &mut operator.inputs) {
            *input += earlier.operators.len();
        }
        self.operators.splice(0..0, earlier.operators.iter().cloned());
    }
}
