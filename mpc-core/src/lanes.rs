//! Runs the parts of one step side by side.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use crate::blocks::Space;
use crate::error::{Error, Result};
use crate::protocol::Protocol;

const PANICKED: Error = Error::Misuse("a party met an internal fault");

impl Space<'_> {
    /// Deals the tasks to the lanes in turn, and gives their results in order. Each lane has its own streams and keys.
    pub fn on_lanes<Task: Send, Done: Send>(
        &self,
        protocol: &mut dyn Protocol,
        tasks: Vec<Task>,
        work: impl Fn(&mut dyn Protocol, Task) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        let count = tasks.len();
        let lanes = self.workspace.lanes.min(count);
        if lanes <= 1 {
            return tasks.into_iter().map(|task| work(protocol, task)).collect();
        }
        let mut hands = Vec::from_iter((0..lanes).map(|_| Vec::new()));
        for (place, task) in tasks.into_iter().enumerate() {
            hands[place % lanes].push(task);
        }
        let play = |fork: &mut dyn Protocol, hand: Vec<Task>| {
            let all = AssertUnwindSafe(|| hand.into_iter().map(|task| work(fork, task)).collect::<Result<Vec<Done>>>());
            catch_unwind(all).unwrap_or(Err(PANICKED)).inspect_err(self.failed)
        };
        let mut forks = protocol.fork(lanes);
        let results: Result<Vec<Vec<Done>>> = thread::scope(|scope| {
            let mut threads = Vec::new();
            for (fork, hand) in forks.iter_mut().zip(hands) {
                let started = thread::Builder::new().spawn_scoped(scope, || play(&mut **fork, hand));
                threads.push(started.map_err(|_| Error::Misuse("cannot start a thread")).inspect_err(self.failed)?);
            }
            threads.into_iter().map(|thread| thread.join().unwrap_or(Err(PANICKED))).collect()
        });
        protocol.join(forks);
        let mut results = Vec::from_iter(results?.into_iter().map(Vec::into_iter));
        Ok((0..count).filter_map(|place| results[place % lanes].next()).collect())
    }
}
