//! Whole queries under `rep4`, of which one party changes a message or what it has stored.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use orq_catalog::{DEFAULT_TEXT_BYTES, Schema, TableData, Value};
use orq_circuit::{Fingerprint, LeadingRows, OwnerOrder};
use orq_engine::exec::{MemoryStore, Piece, Store, Watcher, costs_of, execute, pieces, read_rows, reconstruct, share};
use orq_error::{Error, Result};
use orq_mpc::blocks::Space;
use orq_mpc::{Permutation, Scheme, SharedInput};
use orq_net::{Mesh, StreamId, Tapped, memory_with_tap};
use orq_planner::{BatchKind, Bound, Options, Plan, PlanningInputs, Script, SortChoice, Stage, Statement, TableSize};

const SCHEME: Scheme = Scheme::Rep4;
const PARTIES: usize = 4;
const ANALYST: usize = PARTIES;
const STREAM: StreamId = StreamId { job: 1, shard: 0, lane: 0 };

/// The rows are so few that quicksort takes one level, and all runs have messages of the same sizes.
const ROWS: i64 = 24;
const SCHEMA: &str =
    "CREATE TABLE visits (name VARCHAR(20) NOT NULL, fee SMALLINT NOT NULL CHECK (fee BETWEEN 0 AND 31))";
const HASHED: &str = "SELECT count(*), sum(fee * fee) FROM visits GROUP BY name ORDER BY 2";
const HASHED_ROWS: [[i64; 2]; 2] = [[12, 20], [12, 56]];
const INDEXED: &str = "SELECT fee, count(*) FROM visits GROUP BY fee ORDER BY 1";
const INDEXED_ROWS: [[i64; 2]; 4] = [[0, 4], [1, 8], [2, 8], [3, 4]];

/// The sender, the receiver and the lane.
type Link = (usize, usize, u32);
type Lengths = BTreeMap<Link, Vec<usize>>;

#[derive(Clone, Copy, Debug)]
enum Cheat {
    /// The cheater flips a bit of a message's values, which come first, or of the voucher at its end.
    Message {
        link: Link,
        index: usize,
        voucher: bool,
    },
    Share {
        party: usize,
        piece: Piece,
    },
    Permutation {
        party: usize,
    },
}

struct Federation {
    schema: Schema,
    stores: Vec<MemoryStore>,
}

/// One party's store as it uses it, and its way to give up.
struct Party<'a> {
    mesh: &'a Mesh,
    store: &'a MemoryStore,
    cheat: Option<Cheat>,
}

impl Store for Party<'_> {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        self.store.parts(table)
    }

    fn piece(&self, table: usize, part: usize, wanted: Piece) -> Result<Arc<SharedInput>> {
        let me = self.mesh.me();
        let input = self.store.piece(table, part, wanted)?;
        if !matches!(self.cheat, Some(Cheat::Share { party, piece }) if (party, piece) == (me, wanted)) {
            return Ok(input);
        }
        let mut bytes = input.to_bytes()?;
        bytes[0] ^= 1;
        Ok(Arc::new(SharedInput::from_bytes(SCHEME, me, input.rows(), input.form(), bytes)?))
    }

    fn permutation(&self, name: &Fingerprint, space: &Space) -> Result<Arc<Permutation>> {
        let mut bytes = self.store.permutation(name, space)?.to_bytes()?;
        if matches!(self.cheat, Some(Cheat::Permutation { party }) if party == self.mesh.me()) {
            // The last factor is still a permutation.
            bytes.rchunks_mut(4 * ROWS as usize).next().unwrap().rotate_left(4);
        }
        Ok(Arc::new(Permutation::read(&bytes, space)?))
    }

    fn order(&self, order: OwnerOrder, space: &Space) -> Result<Arc<Permutation>> {
        self.store.order(order, space)
    }

    fn keep(&self, name: Fingerprint, tables: &[LeadingRows], permutation: &Arc<Permutation>) -> Result {
        self.store.keep(name, tables, permutation)
    }

    fn temp_dir(&self) -> &std::path::Path {
        self.store.temp_dir()
    }
}

impl Watcher for Party<'_> {
    fn failed(&self, error: &Error) {
        self.mesh.abort(STREAM.job, &error.to_anonymous_reason());
    }
}

impl Federation {
    fn new() -> Federation {
        let schema = Schema::parse(SCHEMA, DEFAULT_TEXT_BYTES).unwrap();
        let rows =
            Vec::from_iter((0..ROWS).map(|row| vec![format!("n{}", row % 2).into(), (row % 3 + row % 2).into()]));
        let data = TableData::from_rows(&schema.tables[0], &rows).unwrap();
        let mut stores = Vec::from_iter((0..PARTIES).map(|_| MemoryStore::default()));
        for store in stores.iter_mut() {
            store.reset(0, [(data.rows, false)]);
        }
        for piece in pieces(&schema.tables[0], 0..2, false) {
            let inputs = share(SCHEME, &data, piece, data.rows).unwrap();
            for (store, input) in stores.iter_mut().zip(inputs) {
                store.insert(0, 0, piece, input);
            }
        }
        Federation { schema, stores }
    }

    fn plan(&self, sql: &str, sort: SortChoice) -> Plan {
        let Statement::Query(query) = Script::parse(sql).unwrap().statements.remove(0) else { panic!("{sql}") };
        let bound = Bound::new(&Arc::new(self.schema.clone()), query).unwrap();
        let prepared = Arc::new(bound.prepare(&Options { sort, ..Options::default() }, None).unwrap());
        let plan = |inputs| prepared.plan(costs_of(SCHEME), inputs).unwrap().stage(0, &[]).unwrap();
        let mut inputs = PlanningInputs::new(vec![TableSize { rows: ROWS as usize, ..TableSize::default() }]);
        let kept = plan(inputs.clone()).result().unwrap().kept_permutations().into_iter().map(|(name, _)| name);
        inputs.stored = kept.filter(|name| self.stores[0].permutation(name, &Space::UNLIMITED).is_ok()).collect();
        let Ok(Stage::Mpc(joint)) = Arc::try_unwrap(plan(inputs)) else { panic!("{sql}") };
        joint.plan
    }

    /// Gives what the analyst gets, and the lengths of the messages.
    fn run(&self, plan: &Plan, cheat: Option<Cheat>) -> (Result<Vec<Vec<Value>>>, Lengths) {
        let lengths = Arc::new(Mutex::new(Lengths::new()));
        let log = lengths.clone();
        let tap = move |Tapped { from, to, stream, message }: Tapped<'_>| {
            let mut log = log.lock().unwrap();
            let sent = log.entry((from, to, stream.lane)).or_default();
            let length = message.len();
            if let Some(Cheat::Message { link, index, voucher }) = cheat
                && (link, index) == ((from, to, stream.lane), sent.len())
            {
                message[if voucher { length - 1 } else { 0 }] ^= 1;
            }
            sent.push(length);
        };
        let meshes = memory_with_tap(PARTIES + 1, Arc::new(tap));
        let rows = std::thread::scope(|scope| {
            for (mesh, store) in meshes.iter().zip(&self.stores) {
                let party = Party { mesh, store, cheat };
                scope.spawn(move || match SCHEME.start(mesh.stream(STREAM)) {
                    Ok(mut protocol) => {
                        if let Ok(execution) = execute(plan, &mut *protocol, &party, &party) {
                            _ = mesh.stream(STREAM).send(ANALYST, execution.share);
                        }
                    }
                    Err(error) => party.failed(&error.into()),
                });
            }
            let receive = |party| meshes[ANALYST].stream(STREAM).receive_at_most(party, usize::MAX);
            let shares = (0..PARTIES).map(receive).collect::<std::result::Result<Vec<_>, _>>();
            let shares = shares.map_err(|error| Error::from(error).naming_members(|_| "a party"))?;
            read_rows(&plan.delivery, &reconstruct(SCHEME, &plan.delivery, &shares)?)
        });
        (rows, std::mem::take(&mut lengths.lock().unwrap()))
    }

    /// Says whether the query ends with exit status 4. If not, it must give the right answer.
    fn catches(&self, plan: &Plan, cheat: Cheat, right: &[Vec<Value>]) -> bool {
        let outcome = self.run(plan, Some(cheat)).0;
        match &outcome {
            Ok(rows) => assert_eq!(rows, right, "{cheat:?}"),
            Err(error) => assert_eq!(error.kind().exit_status(), 4, "{cheat:?}: {error}"),
        }
        outcome.is_err()
    }
}

fn numbers<const N: usize>(rows: [[i64; 2]; N]) -> Vec<Vec<Value>> {
    rows.into_iter().map(|row| row.map(Value::from).to_vec()).collect()
}

/// Messages are of one kind if one party sends them on one lane with one length.
#[test]
fn each_kind_of_message_from_each_party_is_verified() {
    let mut batches = HashSet::new();
    for sort in [SortChoice::Quick, SortChoice::Radix] {
        let federation = Federation::new();
        let plan = federation.plan(HASHED, sort);
        batches.extend(plan.program.batches.iter().map(|batch| batch.kind));
        let (rows, lengths) = federation.run(&plan, None);
        let rows = rows.unwrap();
        assert_eq!(rows, numbers(HASHED_ROWS));

        let mut kinds = HashMap::<_, Vec<_>>::new();
        for (&link @ (from, to, lane), lengths) in &lengths {
            let places = lengths.iter().enumerate();
            for (index, length) in places {
                kinds.entry((from, to == ANALYST, lane, length)).or_default().push((link, index));
            }
        }
        assert!(kinds.len() > 100);
        for ((from, _, _, length), places) in kinds {
            let (link, index) = places[length % places.len()];
            let cheat = Cheat::Message { link, index, voucher: (from + length) % 2 == 1 };
            assert!(federation.catches(&plan, cheat, &rows), "{cheat:?}");
        }
    }
    use BatchKind::*;
    assert_eq!(batches, HashSet::from([Gates, Convert, ArithmeticToBits, ApplyPermutation, Sort, CoinToss]));
}

#[test]
fn a_changed_share_or_permutation_is_caught_and_leaves_the_others_intact() {
    let federation = Federation::new();
    let hashed = federation.plan(HASHED, SortChoice::Quick);
    let sums = numbers(HASHED_ROWS);
    let counts = numbers(INDEXED_ROWS);
    assert_eq!(federation.run(&federation.plan(INDEXED, SortChoice::Quick), None).0.unwrap(), counts);
    let warm = federation.plan(INDEXED, SortChoice::Quick);
    assert!(warm.program.loaded().next().is_some());
    // The party that sits out the first step of a move does not use its shares.
    for piece in [Piece::Codes(0), Piece::Numbers(1)] {
        let caught = (0..PARTIES).filter(|&party| federation.catches(&hashed, Cheat::Share { party, piece }, &sums));
        assert!(caught.count() >= 3, "{piece:?}");
    }
    assert!((0..PARTIES).all(|party| federation.catches(&warm, Cheat::Permutation { party }, &counts)));
    assert_eq!(federation.run(&warm, None).0.unwrap(), counts);
}
