//! Fetches every party's log, and remembers how far each went. It checks the ledger of budgets too.

use std::collections::BTreeMap;
use std::path::Path;

use orq_error::{Error, Result};
use serde::{Deserialize, Serialize};

use super::base::Client;
use super::call::Call;
use crate::federation::audit::{Audit, PartyLog, VERSION, compare};
use crate::federation::files::{self, read_text};
use crate::federation::id::Digest;
use crate::federation::wire::Request;

const FILE_NAME: &str = "audited.json";

/// What this member's last audit without faults found. Even all parties together cannot take that back.
#[derive(Serialize, Deserialize)]
struct LastAudit {
    version: u32,
    heads: BTreeMap<String, (usize, Digest)>,
}

impl LastAudit {
    fn read(path: &Path) -> Result<LastAudit> {
        if !path.exists() {
            return Ok(LastAudit { version: VERSION, heads: BTreeMap::new() });
        }
        match serde_json::from_str::<LastAudit>(&read_text(path)?) {
            Ok(last) if last.version == VERSION => Ok(last),
            _ => Err(Error::invalid(format!("cannot make sense of {}", path.display()))),
        }
    }

    fn write(&self, path: &Path) -> Result {
        let json = serde_json::to_vec(self).map_err(Error::failed)?;
        files::replace(path, &json).map_err(Error::of_file("write", path))
    }
}

impl Client {
    /// Audits the entries that this member made or that touch its tables. A party is shown all.
    pub fn audit(&self) -> Result<Audit> {
        let path = self.home.path.join(FILE_NAME);
        let last = LastAudit::read(&path)?;
        let all_lines = Call::open(self, Request::Audit)?.gather_long()?;
        let mut logs = Vec::new();
        for (party, lines) in all_lines.into_iter().enumerate() {
            logs.push(PartyLog { party: self.home.federation.name(party), lines });
        }
        let mut audit = compare(&logs, &last.heads);
        let known = self.spending_file().read()?;
        match self.registry_view() {
            Ok(view) => audit.faults.extend(self.ledger_fault(known, &view.registry)?),
            // The logs are most needed when the parties no longer agree, so they are shown all the same.
            Err(error) => audit.faults.push(format!("the ledger of budgets cannot be checked: {error}")),
        }
        if audit.faults.is_empty() {
            LastAudit { version: VERSION, heads: audit.heads.clone() }.write(&path)?;
        }
        Ok(audit)
    }
}
