//! Sorts random 32-bit keys within a memory limit, among three parties over TLS, and checks their order.
//!
//! Run it with `cargo run --release -p orq-mpc --example large_sort -- LOG2_ROWS MEGABYTES_A_PARTY FOLDER`.

use std::path::Path;
use std::thread;
use std::time::Instant;

use orq_cost::{Keep, Route, SortAlgorithm, SortShape, Ties, Workspace};
use orq_mpc::blocks::{Rows, Space, borrowed, computed};
use orq_mpc::{Payload, Protocol, Reason, Result, Scheme, permute_in, sort_in};
use orq_net::{Mesh, StreamId, loopback};
use orq_spill::TempFile;

const KEY_BITS: usize = 32;

fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [log2_rows, megabytes, folder] = &args[..] else { panic!("give LOG2_ROWS MEGABYTES_A_PARTY FOLDER") };
    let rows = 1 << log2_rows.parse::<u32>().expect("LOG2_ROWS is a number");
    let limit = megabytes.parse::<u64>().expect("MEGABYTES_A_PARTY is a number") * 1_000_000;
    let workspace = Workspace::within(limit, &*Scheme::Rep3.cost_model());
    let meshes = loopback(3, 0)?;
    thread::scope(|scope| {
        let start = |mesh| scope.spawn(move || party(mesh, rows, workspace, Path::new(folder)));
        let parties = Vec::from_iter(meshes.iter().map(start));
        parties.into_iter().try_for_each(|party| party.join().expect("a party panicked"))
    })
}

fn party(mesh: &Mesh, rows: usize, workspace: Workspace, folder: &Path) -> Result<()> {
    let id = StreamId { job: 1, shard: 0, lane: 0 };
    let protocol = &mut *Scheme::Rep3.start(mesh.stream(id))?;
    let failed = |error: &orq_mpc::Error| mesh.abort(id.job, &error.to_string());
    let space = &Space::new(workspace, None, Box::new(TempFile::in_folder(folder)), &failed);
    let seed = &protocol.secret_seed();
    let key = Vec::from_iter((0..KEY_BITS as u64).map(|bit| computed(rows, move |rows| Ok(seed.plane(bit, rows)))));
    let key = borrowed(&key);

    let algorithm = SortAlgorithm::Quick { shallow: false };
    let shape = SortShape { rows, key_bits: KEY_BITS, limit: rows, ties: Ties::Stable, algorithm };
    let start = Instant::now();
    let order = sort_in(protocol, space, &shape, &key).inspect_err(failed)?;
    let seconds = start.elapsed().as_secs_f64();
    let counters = protocol.counters();

    let payload = Payload { planes: &key, numbers: &[] };
    let sorted = permute_in(protocol, space, &order, Route::Forward, Keep::all(rows), payload).inspect_err(failed)?;
    let mut previous = 0;
    for block in workspace.blocks(0..rows) {
        let planes = sorted.planes.iter().map(|plane| Ok(plane.read(block.clone())?.into_owned()));
        for key in open_keys(protocol, &planes.collect::<Result<Vec<_>>>()?)? {
            assert!(previous <= key, "the keys are out of order");
            previous = key;
        }
    }
    let gigabytes = counters.bytes_sent as f64 / 1e9;
    println!("party {}: in order after {seconds:.1} s, {gigabytes:.2} GB and {} rounds", mesh.me(), counters.rounds);
    Ok(())
}

/// The keys are made up, so they may be opened.
fn open_keys(protocol: &mut dyn Protocol, planes: &[orq_mpc::Bits]) -> Result<Vec<u32>> {
    let mut keys = vec![0; planes[0].rows()];
    let opened = protocol.open(Reason::AllowedLeak, &Vec::from_iter(planes), &[])?;
    for (bit, (_, words)) in opened.planes.iter().enumerate() {
        for (row, key) in keys.iter_mut().enumerate() {
            *key |= ((words[row / 64] >> (row % 64) & 1) as u32) << bit;
        }
    }
    Ok(keys)
}
