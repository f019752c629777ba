//! The keys with which a party's sites run the lanes of one plan.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::prg::{Prg, Seed};

/// One key for each PRG of a party's protocol. They are as secret as its shares, and must serve one run only.
#[derive(Clone, Serialize, Deserialize)]
pub struct SiteKeys(Vec<Seed>);

impl SiteKeys {
    /// All holders of a stream draw the same key from it.
    pub(crate) fn drawn_from<'a>(streams: impl IntoIterator<Item = &'a mut Prg>) -> SiteKeys {
        SiteKeys(streams.into_iter().map(Prg::seed).collect())
    }

    pub(crate) fn prgs<const N: usize>(&self) -> Result<[Prg; N]> {
        let seeds: &[Seed; N] = self.0[..].try_into().map_err(|_| Error::Misuse("the keys are another protocol's"))?;
        Ok(seeds.each_ref().map(|seed| Prg::new(seed, 0)))
    }
}
