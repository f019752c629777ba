//! Runs both parties in memory. Every run also holds the simulator's predictions against the streams' counters.

mod correlations;
mod faults;
mod transcripts;

use orq_cost::Cost;
use orq_net::{Mesh, Stream, StreamId};
use orq_ot::{Ot, OtSimulator};

const STREAM: StreamId = StreamId { job: 1, shard: 0, lane: 0 };

/// Runs each party on a thread. One that ends or panics closes its links, so the other does not wait for ever.
fn on_both<T: Send>(meshes: Vec<Mesh>, party: impl Fn(Stream) -> T + Sync) -> [T; 2] {
    let meshes: [Mesh; 2] = meshes.try_into().ok().unwrap();
    let party = &party;
    std::thread::scope(|scope| {
        meshes.map(|mesh| scope.spawn(move || party(mesh.stream(STREAM)))).map(|thread| thread.join().unwrap())
    })
}

/// One party, whose calls are each compared with their predicted cost.
struct Party {
    ot: Ot,
    stream: Stream,
    simulator: OtSimulator,
    cost: Cost,
}

impl Party {
    fn new(mut stream: Stream) -> Party {
        let ot = Ot::new(&mut stream).unwrap();
        let mut party = Party { ot, stream, simulator: OtSimulator::default(), cost: Cost::new(2) };
        OtSimulator::setup(&mut party.cost);
        party.check_prediction();
        party
    }

    fn me(&self) -> usize {
        self.stream.me()
    }

    fn fork(&mut self, lane: u32) -> Party {
        let ot = self.ot.fork();
        let stream = self.stream.sibling(lane);
        Party { ot, stream, simulator: OtSimulator::default(), cost: self.cost.branch() }
    }

    fn check_prediction(&self) {
        let predicted = (self.cost.bytes[self.me()], self.cost.clocks[self.me()]);
        assert_eq!((self.stream.bytes_sent(), self.stream.clock()), predicted);
    }

    fn triples(&mut self, count: usize) -> orq_ot::Triples {
        let triples = self.ot.triples(&mut self.stream, count).unwrap();
        self.simulator.triples(count, &mut self.cost);
        self.check_prediction();
        triples
    }

    fn products(&mut self, products: &[orq_ot::Product]) -> Vec<Vec<u64>> {
        let results = self.ot.products(&mut self.stream, products).unwrap();
        self.simulator.products(&Vec::from_iter(products.iter().map(orq_ot::Product::shape)), &mut self.cost);
        self.check_prediction();
        results
    }

    fn permute(&mut self, permuter: usize, order: &[u32], backward: bool, columns: &mut [orq_ot::Column]) {
        let network = (self.me() == permuter).then(|| orq_ot::WaksmanNetwork::route(order).unwrap());
        let factor = network.as_ref().map_or(orq_ot::Factor::Theirs, orq_ot::Factor::Mine);
        self.ot.permute(&mut self.stream, factor, order.len(), backward, columns).unwrap();
        let bits = columns.iter().map(|column| column.width as usize).sum();
        self.simulator.permute(permuter, order.len(), bits, &mut self.cost);
        self.check_prediction();
    }
}
