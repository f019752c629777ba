//! Fetches the parties' copies of `federation.toml`, which needs no copy that agrees with theirs.

use std::cmp::Reverse;

use orq_error::{Error, Result};

use super::base::Client;
use super::call::combine;
use crate::federation::config::{ConfigSummary, Federation};
use crate::federation::link::fetch_file;

/// What the parties that could be reached have in common.
pub(super) struct CommonCopy {
    pub federation: Federation,
    /// If some party could not be reached, this says why.
    pub failure: Option<Error>,
}

impl Client {
    /// Returns the copy that every party has.
    pub(super) fn unanimous_copy(&self) -> Result<Federation> {
        let CommonCopy { federation, failure } = self.common_copy()?;
        failure.map_or(Ok(federation), Err)
    }

    /// Fails if no party can be reached, or two of them differ.
    pub(super) fn common_copy(&self) -> Result<CommonCopy> {
        let mut copies = Vec::new();
        let mut errors = Vec::new();
        let texts = self.at_each_party(|home, party| async move { fetch_file(&home, party).await });
        for (party, text) in texts.into_iter().enumerate() {
            let name = self.home.federation.name(party);
            match text.and_then(|text| read_copy(&text, name)) {
                Ok(copy) => copies.push((name, copy)),
                Err(error) => errors.push(error),
            }
        }
        for pair in copies.windows(2) {
            let [(one, ours), (other, theirs)] = pair else { continue };
            if let Some(difference) = ConfigSummary::of(ours).difference(&ConfigSummary::of(theirs), one, other, true) {
                return Err(Error::failed(format!("the parties do not agree, so nothing is taken: {difference}")));
            }
        }
        // Comments may differ, and one party alone should not choose those either.
        let holders = |text: &String| copies.iter().filter(|(_, copy)| copy.text == *text).count();
        let commonest = copies.iter().min_by_key(|(_, copy)| Reverse(holders(&copy.text)));
        let failure = combine(errors);
        match commonest {
            Some((_, copy)) => Ok(CommonCopy { federation: copy.clone(), failure }),
            None => Err(failure.unwrap_or_else(|| Error::failed("federation.toml lists no party"))),
        }
    }
}

/// Reads what a party has sent. That party is not trusted to word an error.
pub(super) fn read_copy(text: &str, party: &str) -> Result<Federation> {
    Federation::from_text(text).map_err(|_| Error::failed(format!("{party} has sent a faulty federation.toml")))
}
