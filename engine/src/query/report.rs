//! What a party tells the analyst of a run. Kept results hold this as JSON, so its fields keep their names.

use orq_mpc::Counters;
use serde::{Deserialize, Serialize};

use super::encoding::Digest;

/// A figure is another member's word, so it is cut to where no sum of them overflows.
const MAX_FIGURE: u64 = 1 << 56;

/// What a party has after a run, and sends to the analyst.
pub struct ResultShare {
    pub report: Report,
    pub bytes: Vec<u8>,
}

/// One party's account of a query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// This is the digest of the last stage's plan.
    pub plan: Digest,
    #[serde(rename = "effort")]
    pub metrics: Metrics,
    /// The first party speaks for the dealer.
    pub dealer: Option<Metrics>,
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// Owners sent this party so many bytes.
    pub sharing_bytes: u64,
    /// Each batch of the last stage has the bytes that this party sent and the seconds that it took.
    pub batches: Vec<(u64, f64)>,
    pub staged: Staged,
}

/// What came before the last stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Staged {
    /// Each stage has the sizes that it opened.
    pub opened: Vec<Vec<usize>>,
    /// Each disclosure comes with the members who learned it.
    pub revealed: Vec<(String, Vec<String>)>,
}

/// What one member's part in a protocol took.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Metrics {
    pub bytes_sent: u64,
    pub rounds: u64,
    pub and_gates: u64,
    pub multiplications: u64,
}

impl From<Counters> for Metrics {
    fn from(counters: Counters) -> Metrics {
        let Counters { bytes_sent, rounds, and_gates, multiplications } = counters;
        Metrics { bytes_sent, rounds, and_gates, multiplications }
    }
}

impl From<Metrics> for Counters {
    fn from(metrics: Metrics) -> Counters {
        Counters {
            bytes_sent: metrics.bytes_sent.min(MAX_FIGURE),
            rounds: metrics.rounds.min(MAX_FIGURE),
            and_gates: metrics.and_gates.min(MAX_FIGURE),
            multiplications: metrics.multiplications.min(MAX_FIGURE),
        }
    }
}
