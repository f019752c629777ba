//! Plans that are spread over workers, which are threads here, against the same plans on whole vectors.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;

use orq_catalog::{DEFAULT_TEXT_BYTES, Schema, TableData, Value};
use orq_circuit::{Fingerprint, LeadingRows, OwnerOrder};
use orq_cost::{SortAlgorithm, SortShape, Ties, Workspace};
use orq_engine::exec::{
    MemoryStore, Piece, SpreadOutcome, Store, Watcher, costs_of, execute, follow_at_site, pieces, read_rows,
    reconstruct, share,
};
use orq_engine::query::{decode, encode};
use orq_error::{Error, Result};
use orq_mpc::blocks::{Courier, Crew, Rows, Site, Space};
use orq_mpc::{Bits, Permutation, Protocol, Scheme, SharedInput, sort_in};
use orq_net::{Mesh, StreamId, memory};
use orq_planner::{
    Bound, Options, PartyMemory, Plan, PlanMemory, PlanningInputs, Program, Script, SortChoice, Stage, Statement,
    TableSize,
};
use orq_spill::{SealingKey, TempFile};

const STREAM: StreamId = StreamId { job: 0, shard: 0, lane: 0 };
const SCHEMA: &str = "
    CREATE TABLE people (id INTEGER PRIMARY KEY, town VARCHAR(20) NOT NULL, age SMALLINT);
    CREATE TABLE visits (person INTEGER NOT NULL, fee SMALLINT NOT NULL, kind SMALLINT CHECK (kind BETWEEN 0 AND 5))";
const QUERIES: [&str; 9] = [
    "SELECT count(*), sum(fee), min(fee), sum(fee * kind) FROM visits WHERE fee > 10",
    "SELECT kind, count(*), max(fee) FROM visits GROUP BY kind ORDER BY kind",
    "SELECT town, count(*), sum(fee) FROM people JOIN visits ON id = person GROUP BY town ORDER BY town",
    "SELECT id, count(fee) FROM people LEFT JOIN visits ON id = person AND kind = 2 GROUP BY id ORDER BY id",
    "SELECT person, fee FROM visits ORDER BY fee DESC, person LIMIT 7",
    "SELECT count(DISTINCT fee), median(fee) FROM visits",
    "SELECT id, sum(age) OVER (PARTITION BY town ORDER BY id), rank() OVER (ORDER BY age) FROM people ORDER BY id",
    "SELECT id FROM people WHERE id NOT IN (SELECT person FROM visits) UNION SELECT fee FROM visits ORDER BY 1",
    "SELECT count(*) FROM people a JOIN people b ON a.age < b.age",
];

/// The sender, the receiver, and the lengths of a request and of its reply.
type Call = [usize; 4];

/// One party's workers in one run.
#[derive(Default)]
struct Cluster {
    crews: OnceLock<Vec<Weak<Crew>>>,
    calls: Mutex<Vec<Call>>,
    /// This many calls succeed.
    room: Option<usize>,
}

struct Caller(Arc<Cluster>, usize);

impl Courier for Caller {
    fn call(&self, requests: Vec<(usize, Vec<u8>)>) -> Result<Vec<Vec<u8>>> {
        let Caller(cluster, me) = self;
        let mut replies = Vec::new();
        for (worker, request) in requests {
            if cluster.room.is_some_and(|room| cluster.calls.lock().unwrap().len() >= room) {
                return Err(Error::failed(format!("lost worker {worker}")));
            }
            let length = request.len();
            let reply = cluster.crews.get().unwrap()[worker].upgrade().unwrap().answer(request)?;
            cluster.calls.lock().unwrap().push([*me, worker, length, reply.len()]);
            replies.push(reply);
        }
        Ok(replies)
    }
}

/// One party in one run. It has a mesh for each lane.
struct Party<'a> {
    scheme: Scheme,
    store: &'a MemoryStore,
    mesh: Mesh,
    lanes: Vec<Mesh>,
    crews: Vec<Arc<Crew>>,
}

impl Party<'_> {
    /// Runs `work` at each site, and gives what the first has made of it.
    fn at_sites<T: Send>(
        &self,
        workspace: Workspace,
        protocol: &mut dyn Protocol,
        work: impl Fn(&mut dyn Protocol, &Site) -> Result<T> + Sync,
    ) -> Result<T> {
        let keys = protocol.site_keys()?;
        let sites = self.crews.len().max(1);
        let at_site = |place: usize| {
            let lanes = workspace.lanes_of(place, sites);
            let meshes = (0..workspace.lanes).map(|lane| lanes.contains(&lane).then(|| self.lanes[lane].clone()));
            let mut protocol = self.scheme.start_site(self.mesh.me(), &keys, STREAM.job, &Vec::from_iter(meshes))?;
            let ends = vec![vec!["a site".to_owned(); self.scheme.parties()]; lanes.len()];
            let site = Site { lanes, ends, crew: self.crews.get(place).cloned() };
            work(&mut *protocol, &site).inspect_err(|error| self.failed(error))
        };
        thread::scope(|scope| {
            let at_site = &at_site;
            let threads = Vec::from_iter((0..sites).map(|place| scope.spawn(move || at_site(place))));
            Ok(threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<T>>>()?.remove(0))
        })
    }
}

impl Store for Party<'_> {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        self.store.parts(table)
    }

    fn piece(&self, table: usize, part: usize, piece: Piece) -> Result<Arc<SharedInput>> {
        self.store.piece(table, part, piece)
    }

    fn permutation(&self, name: &Fingerprint, space: &Space) -> Result<Arc<Permutation>> {
        self.store.permutation(name, space)
    }

    fn order(&self, order: OwnerOrder, space: &Space) -> Result<Arc<Permutation>> {
        self.store.order(order, space)
    }

    fn keep(&self, name: Fingerprint, tables: &[LeadingRows], permutation: &Arc<Permutation>) -> Result {
        self.store.keep(name, tables, permutation)
    }

    fn temp_dir(&self) -> &Path {
        self.store.temp_dir()
    }

    fn follow_at_sites(&self, program: &Program, protocol: &mut dyn Protocol) -> Result<SpreadOutcome> {
        let sent: Program = decode(&encode(program)).unwrap();
        let workspace = sent.blocks.as_ref().unwrap().workspace;
        let report =
            self.at_sites(workspace, protocol, |protocol, site| follow_at_site(&sent, protocol, site, self, self))?;
        report.into_outcome(program, protocol.layout())
    }
}

impl Watcher for Party<'_> {
    fn failed(&self, error: &Error) {
        for mesh in self.lanes.iter().chain([&self.mesh]) {
            mesh.abort(STREAM.job, &error.to_anonymous_reason());
        }
        for crew in &self.crews {
            crew.abort(error);
        }
    }
}

struct Federation {
    scheme: Scheme,
    /// Each party has so many workers.
    workers: Vec<usize>,
    schema: Arc<Schema>,
    sizes: Vec<TableSize>,
    stores: Vec<MemoryStore>,
    /// The last party's cluster fails after so many calls.
    room: Option<usize>,
}

#[derive(Debug)]
struct Answer {
    rows: Vec<Vec<Value>>,
    bytes_sent: u64,
    /// These are the calls within the last party, sorted.
    calls: Vec<Call>,
}

impl Federation {
    fn new(scheme: Scheme, workers: &[usize], rows: i64, salt: i64) -> Federation {
        let schema = Arc::new(Schema::parse(SCHEMA, DEFAULT_TEXT_BYTES).unwrap());
        let mixed = |row: i64, bound: i64| (row * row * (salt + 7) + row * 31 + salt) % 1009 % bound;
        let or_null = |row: i64, bound: i64| if row % 9 == 4 { Value::Null } else { mixed(row, bound).into() };
        let people =
            (0..rows / 3).map(|row| vec![row.into(), format!("town {}", mixed(row, 7)).into(), or_null(row, 90)]);
        let visits =
            (0..rows).map(|row| vec![mixed(row, rows / 2).into(), mixed(row + 1, 200).into(), or_null(row, 6)]);
        let mut stores = Vec::from_iter(workers.iter().map(|_| MemoryStore::default()));
        let mut sizes = Vec::new();
        for (place, rows) in [Vec::from_iter(people), Vec::from_iter(visits)].into_iter().enumerate() {
            let table = &schema.tables[place];
            let data = TableData::from_rows(table, &rows).unwrap();
            sizes.push(TableSize { rows: data.rows, ..TableSize::default() });
            for store in &mut stores {
                store.reset(place, [(data.rows, false)]);
            }
            for piece in pieces(table, 0..3, false) {
                for (store, input) in stores.iter_mut().zip(share(scheme, &data, piece, data.rows).unwrap()) {
                    store.insert(place, 0, piece, input);
                }
            }
        }
        Federation { scheme, workers: workers.to_vec(), schema, sizes, stores, room: None }
    }

    /// Plans for the workers if there are `block_rows`, and else on whole vectors. Stored sorts are used if `is_warm`.
    fn plan(&self, sql: &str, sort: SortChoice, block_rows: Option<usize>, is_warm: bool) -> Plan {
        let Statement::Query(query) = Script::parse(sql).unwrap().statements.remove(0) else { panic!("{sql}") };
        let bound = Bound::new(&self.schema, query).unwrap();
        let prepared = Arc::new(bound.prepare(&Options { sort, ..Options::default() }, None).unwrap());
        let plan = |inputs| prepared.plan(costs_of(self.scheme), inputs).unwrap().stage(0, &[]).unwrap();
        let mut inputs = PlanningInputs::new(self.sizes.clone());
        if block_rows.is_some() {
            inputs.memory = PlanMemory { bytes: 1 << 30, block_rows };
            let party = |&workers: &usize| PartyMemory { name: "party".into(), workers, bytes: 1 << 30 };
            inputs.parties = self.workers.iter().map(party).collect();
        }
        if is_warm {
            let kept = plan(inputs.clone()).result().unwrap().kept_permutations();
            inputs.stored = kept.into_iter().map(|(name, _)| name).collect();
        }
        let Ok(Stage::Mpc(joint)) = Arc::try_unwrap(plan(inputs)) else { panic!("{sql}") };
        assert_eq!(joint.plan.program.is_spread(), block_rows.is_some());
        joint.plan
    }

    /// Runs `work` at every party. Gives what each has made of it, and the calls within the last.
    fn at_parties<T: Send>(
        &self,
        work: impl Fn(&Party, &mut dyn Protocol) -> Result<T> + Sync,
    ) -> (Vec<Result<T>>, Vec<Call>) {
        let count = self.workers.len();
        let lanes = Vec::from_iter((0..*self.workers.iter().max().unwrap()).map(|_| memory(count)));
        let mut parties = Vec::new();
        let mut cluster = Arc::default();
        for (me, mesh) in memory(count).into_iter().enumerate() {
            cluster = Arc::new(Cluster { room: self.room.filter(|_| me == count - 1), ..Cluster::default() });
            let key = SealingKey::random();
            let workers = self.workers[me];
            let crew = |worker| Arc::new(Crew::new(worker, workers, &key, Box::new(Caller(cluster.clone(), worker))));
            let crews = Vec::from_iter((0..workers).map(crew));
            cluster.crews.get_or_init(|| crews.iter().map(Arc::downgrade).collect());
            let lanes = lanes.iter().map(|meshes| meshes[me].clone()).collect();
            parties.push(Party { scheme: self.scheme, store: &self.stores[me], mesh, lanes, crews });
        }
        let outcomes = thread::scope(|scope| {
            let at_party = |party: &Party| work(party, &mut *party.scheme.start(party.mesh.stream(STREAM))?);
            let threads = Vec::from_iter(parties.iter().map(|party| scope.spawn(move || at_party(party))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let mut calls = cluster.calls.lock().unwrap().clone();
        calls.sort_unstable();
        (outcomes, calls)
    }

    fn run(&self, plan: &Plan) -> Result<Answer> {
        let (outcomes, calls) = self.at_parties(|party, protocol| {
            let execution = execute(plan, protocol, party, party)?;
            Ok((execution.share, protocol.counters().bytes_sent))
        });
        let (shares, bytes): (Vec<_>, Vec<u64>) = outcomes.into_iter().collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let rows = read_rows(&plan.delivery, &reconstruct(self.scheme, &plan.delivery, &shares)?)?;
        Ok(Answer { rows, bytes_sent: bytes.iter().sum(), calls })
    }
}

#[test]
fn unlike_parties_give_the_answers_of_plain_ones() {
    let federations = [(Scheme::Rep3, &[0, 3, 2][..], 16), (Scheme::Rep4, &[2, 0, 1, 3], 23)];
    for (scheme, workers, block_rows) in federations {
        let federation = Federation::new(scheme, workers, 130, 1);
        for sql in QUERIES {
            let whole = federation.run(&federation.plan(sql, SortChoice::default(), None, false)).unwrap();
            assert!(!whole.rows.is_empty());
            for is_warm in [false, true] {
                let plan = federation.plan(sql, SortChoice::default(), Some(block_rows), is_warm);
                assert_eq!(federation.run(&plan).unwrap().rows, whole.rows, "{scheme}: {sql}");
            }
        }
    }
}

#[test]
fn every_sort_is_spread_at_any_size_of_block() {
    let federation = Federation::new(Scheme::Rep3, &[2, 0, 3], 50, 2);
    for sql in ["SELECT person, fee FROM visits ORDER BY fee, person", QUERIES[4]] {
        for sort in ["quick", "radix", "network"].map(|name| name.parse().unwrap()) {
            let whole = federation.run(&federation.plan(sql, sort, None, false)).unwrap();
            for block_rows in [1, 7, 49, 50] {
                let spread = federation.run(&federation.plan(sql, sort, Some(block_rows), false)).unwrap();
                assert_eq!(spread.rows, whole.rows, "{sort}, {block_rows} rows a block: {sql}");
            }
        }
    }
}

#[test]
fn a_party_counts_the_bytes_of_all_its_workers() {
    let sql = "SELECT sum(fee * kind) FROM visits WHERE fee > 10";
    let federation = Federation::new(Scheme::Rep3, &[4, 0, 2], 40_000, 3);
    let [whole, spread] = [None, Some(4096)]
        .map(|block_rows| federation.run(&federation.plan(sql, SortChoice::default(), block_rows, false)).unwrap());
    assert!((1.0..1.1).contains(&(spread.bytes_sent as f64 / whole.bytes_sent as f64)), "{whole:?} {spread:?}");
}

#[test]
fn the_traffic_between_workers_is_the_same_for_every_stored_order() {
    let sql = "SELECT sum(fees * fees) FROM (SELECT sum(fee) AS fees FROM visits GROUP BY person) AS totals";
    let mut traffic = BTreeMap::new();
    for salt in 0..3 {
        let federation = Federation::new(Scheme::Rep3, &[0, 0, 4], 8000, salt);
        federation.run(&federation.plan(sql, SortChoice::default(), None, false)).unwrap();
        let plan = federation.plan(sql, SortChoice::default(), Some(2048), true);
        assert!(plan.program.loaded().count() > 0);
        let answer = federation.run(&plan).unwrap();
        assert!(answer.calls.iter().any(|&[.., reply]| reply > 1000));
        traffic.insert(format!("{:?}", answer.rows), answer.calls);
    }
    let traffic = Vec::from_iter(traffic.into_values());
    assert_eq!(traffic.len(), 3);
    assert!(traffic.iter().all(|calls| *calls == traffic[0]));
}

#[test]
fn a_lost_worker_fails_every_party_wherever_it_is_lost() {
    let mut federation = Federation::new(Scheme::Rep3, &[0, 2, 2], 60, 4);
    let plan = federation.plan(QUERIES[2], SortChoice::default(), Some(16), false);
    let calls = federation.run(&plan).unwrap().calls.len();
    for part in 0..8 {
        federation.room = Some(calls * part / 10);
        let error = federation.run(&plan).unwrap_err();
        assert!(error.to_string().contains("lost worker"), "{error}");
    }
}

#[test]
fn workers_refuse_positions_that_are_no_permutation() {
    let federation = Federation::new(Scheme::Rep3, &[2, 3, 2], 6, 0);
    let rows = 60;
    let small = Workspace::of_small_blocks(8, &*Scheme::Rep3.cost_model());
    let workspace = Workspace { lanes: 3, is_spread: true, ..small };
    let shape = SortShape { rows, key_bits: 6, limit: rows, ties: Ties::Stable, algorithm: SortAlgorithm::Sources };
    for (last, is_permutation) in [(59u64, true), (0, false), (63, false)] {
        let plane =
            |bit: usize| (0..59).chain([last]).enumerate().fold(0, |word, (row, at)| word | (at >> bit & 1) << row);
        let (outcomes, _) = federation.at_parties(|party, protocol| {
            party.at_sites(workspace, protocol, |protocol, site| {
                let planes = Vec::from_iter((0..6).map(|bit| Bits::public(protocol.layout(), rows, &[plane(bit)])));
                let key = Vec::from_iter(planes.iter().map(|plane| plane as &dyn Rows<Bits>));
                let failed = |error: &orq_mpc::Error| party.failed(&error.clone().into());
                let space = Space::new(workspace, Some(site), Box::new(TempFile::in_folder(party.temp_dir())), &failed);
                sort_in(protocol, &space, &shape, &key)?;
                Ok(space.gather(())?)
            })
        });
        for outcome in outcomes {
            match outcome {
                Ok(_) => assert!(is_permutation),
                Err(error) => assert!(!is_permutation && error.to_string().contains("malformed order"), "{error}"),
            }
        }
    }
}
