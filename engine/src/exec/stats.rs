//! What a query took.

use std::time::Instant;

use cpu_time::ProcessTime;
use orq_cost::Cost;
use orq_mpc::Counters;
use orq_planner::Measured;
use serde_json::json;

/// The figures of one query, from shares in place to the result opened.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The rows of the tables that it reads, with padding.
    pub input_rows: u64,
    /// The seconds that passed on the clock.
    pub seconds: f64,
    /// The processor time of all parties together.
    pub cpu_seconds: f64,
    /// The longest chain of messages that wait on each other.
    pub rounds: u64,
    /// The AND gates, each on one bit of one row.
    pub and_gates: u64,
    /// The multiplications of arithmetic shares.
    pub multiplications: u64,
    /// The bytes of each party, and then of the dealer if there is one. They count framing, and not TLS.
    pub bytes_sent: Vec<u64>,
    /// What owners sent for it, or earlier and not yet counted.
    pub sharing_bytes: u64,
    /// What anyone learned beyond public facts and the result.
    pub revealed: Vec<Revealed>,
}

/// A leak that the owners allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Revealed {
    /// Its name in a policy, such as `join_size`.
    pub what: String,
    /// The members who learned it.
    pub to: Vec<String>,
}

impl Stats {
    /// The line that `--stats` writes, with no newline.
    pub fn to_json(&self) -> String {
        let revealed = Vec::from_iter(self.revealed.iter().map(|leak| json!({ "what": leak.what, "to": leak.to })));
        let line = json!({
            "input_rows": self.input_rows,
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "rounds": self.rounds,
            "and_gates": self.and_gates,
            "multiplications": self.multiplications,
            "bytes_sent": self.bytes_sent,
            "sharing_bytes": self.sharing_bytes,
            "revealed": revealed,
        });
        line.to_string()
    }

    /// Sets what was revealed: each kind once for each audience, in the order that `explain` has.
    #[doc(hidden)]
    pub fn reveal(&mut self, leaks: impl IntoIterator<Item = (String, Vec<String>)>) {
        let all = std::collections::BTreeSet::from_iter(leaks);
        self.revealed = all.into_iter().map(|(what, to)| Revealed { what, to }).collect();
    }

    /// Adds a job that ran after those counted so far. `members` has the parties' counters, then the dealer's.
    #[doc(hidden)]
    pub fn count_job(&mut self, members: &[Counters]) {
        let most = |figure: fn(&Counters) -> u64| members.iter().map(figure).max().unwrap_or(0);
        self.rounds += most(|member| member.rounds);
        self.and_gates += most(|member| member.and_gates);
        self.multiplications += most(|member| member.multiplications);
        self.bytes_sent.resize(members.len().max(self.bytes_sent.len()), 0);
        for (sent, member) in self.bytes_sent.iter_mut().zip(members) {
            *sent += member.bytes_sent;
        }
    }
}

/// A run's figures for `EXPLAIN ANALYZE`, from each party's [`Execution::batches`](super::execute::Execution::batches).
pub fn measured(stats: &Stats, parties: &[&[(u64, f64)]]) -> Measured {
    let mut total = Cost::new(stats.bytes_sent.len());
    total.bytes = stats.bytes_sent.clone();
    total.and_gates = stats.and_gates;
    total.multiplications = stats.multiplications;
    total.clocks.fill(stats.rounds);
    let mut batches = vec![(0.0, 0.0); parties.iter().map(|batches| batches.len()).max().unwrap_or(0)];
    for (mean, &(bytes, seconds)) in parties.iter().flat_map(|party| party.iter().enumerate()) {
        batches[mean].0 += bytes as f64 / parties.len() as f64;
        batches[mean].1 += seconds / parties.len() as f64;
    }
    Measured { total, seconds: stats.seconds, batches }
}

/// Wall time, and the processor time of this whole process.
#[derive(Debug)]
pub struct Stopwatch {
    started: Instant,
    cpu_started: ProcessTime,
}

impl Stopwatch {
    pub fn start() -> Stopwatch {
        Stopwatch { started: Instant::now(), cpu_started: ProcessTime::now() }
    }

    pub fn add_to(&self, stats: &mut Stats) {
        stats.seconds += self.started.elapsed().as_secs_f64();
        stats.cpu_seconds += self.cpu_started.elapsed().as_secs_f64();
    }
}
