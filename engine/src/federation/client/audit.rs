//! Fetches every party's log, and remembers how far each went.

use std::collections::BTreeMap;

use orq_error::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Client;
use super::call::Call;
use crate::federation::audit::{Audit, VERSION, compare};
use crate::federation::config::read_text;
use crate::federation::files;
use crate::federation::id::Digest;
use crate::federation::wire::Request;

const FILE_NAME: &str = "audited.json";

/// What this member's last audit without faults found. Even all parties together cannot take that back.
#[derive(Serialize, Deserialize)]
struct Memory {
    version: u32,
    heads: BTreeMap<String, (usize, Digest)>,
}

impl Client {
    /// The entries that this member made or that touch its tables. A party is shown all.
    pub fn audit(&self) -> Result<Audit> {
        let federation = &self.home.federation;
        let path = self.home.path.join(FILE_NAME);
        let recall = || {
            let memory = serde_json::from_str::<Memory>(&read_text(&path)?).ok().filter(|it| it.version == VERSION);
            memory.map(|it| it.heads).ok_or_else(|| Error::invalid(format!("cannot make sense of {}", path.display())))
        };
        let earlier = path.exists().then(recall).transpose()?.unwrap_or_default();
        let logs = Call::open(self, Request::Audit)?.gather_long()?.into_iter().enumerate();
        let audit = compare(&Vec::from_iter(logs.map(|(party, lines)| (federation.name(party), lines))), &earlier);
        if audit.faults.is_empty() {
            let memory = serde_json::to_vec(&Memory { version: VERSION, heads: audit.heads.clone() });
            files::replace(&path, &memory.map_err(Error::failed)?).map_err(Error::of_file("write", &path))?;
        }
        Ok(audit)
    }
}
