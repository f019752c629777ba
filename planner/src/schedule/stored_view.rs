//! The planes of a materialized view, which a program reads from the store or leaves there.

use orq_circuit::{Bit, Fingerprint, LeadingRows};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct StoredView {
    pub name: Fingerprint,
    /// Whether the parties hold it already. If not, its planes are among the program's last outputs.
    pub is_stored: bool,
    /// It is of no use once these rows change.
    pub tables: Vec<LeadingRows>,
    pub planes: Vec<Bit>,
    /// Each plane has so many rows.
    pub rows: Vec<usize>,
}
