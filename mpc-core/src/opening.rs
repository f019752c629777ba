//! Why a value may be opened, and what the parties then know. The opening itself is `open`, in `protocol.rs`.

use std::sync::Arc;

use crate::share::Values;

/// Why the parties may learn a value. There is no other reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Reason {
    /// The value is masked by fresh randomness.
    Masked,
    /// The value is a permutation under a fresh shuffle, which serves no other opening.
    ShuffledPermutation,
    /// The value compares distinct keys under a fresh shuffle.
    ShuffledComparison,
    /// The value is the verdict on a constraint.
    Verdict,
    /// The policy allows the leak.
    AllowedLeak,
}

/// Values that every party now knows.
#[derive(Clone, Debug)]
pub struct Opened {
    /// Each plane is given as its number of rows and its words.
    pub planes: Vec<(usize, Vec<u64>)>,
    pub numbers: Vec<Values>,
}

/// A callback that is told of every opening.
pub type Observer = Arc<dyn Fn(Reason, &Opened) + Send + Sync>;
