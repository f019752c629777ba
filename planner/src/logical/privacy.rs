//! The operators of differential privacy. Only the policy pass makes them, and no rewrite moves anything across one.

use orq_circuit::NoiseScale;

use super::expr::{ColumnId, Expr};

#[derive(Clone, Debug, PartialEq)]
pub enum PrivacyStep {
    Cap(Cap),
    /// Adds columns of noise, with a draw of its own for each row.
    Draw(Vec<(ColumnId, Draw)>),
    Release(Release),
}

/// Keeps at most `rows` rows of each person, chosen at random.
#[derive(Clone, Debug, PartialEq)]
pub struct Cap {
    pub person: Vec<Expr>,
    pub rows: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    pub distribution: Distribution,
    /// The scale is in units of the last of these digits after the point.
    pub scale: NoiseScale,
    pub digits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Laplace,
    Geometric,
}

/// The boundary of a mechanism. Its rows and columns are private, and nothing else of its input can be read above it.
#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    /// Rewrites may copy a plan. All copies with one number are computed once, so they have the same noise.
    pub number: usize,
    pub columns: Vec<(ColumnId, Expr)>,
    /// So many of the first columns are together a key.
    pub keys: usize,
}

impl PrivacyStep {
    pub(super) fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            PrivacyStep::Cap(cap) => cap.person.iter_mut().collect(),
            PrivacyStep::Draw(_) => Vec::new(),
            PrivacyStep::Release(release) => release.columns.iter_mut().map(|(_, expr)| expr).collect(),
        }
    }
}
