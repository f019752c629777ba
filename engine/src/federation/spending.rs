//! What an owner has spent of its privacy budget: the rule for one more charge, and the owner's own record.

use std::path::PathBuf;

use orq_error::{Error, ErrorCode, Result};
use orq_policy::PrivacyLoss;
use serde::{Deserialize, Serialize};

use super::files::{self, read_text};

const VERSION: u32 = 1;

/// Returns what the owner has spent after the charge, or refuses it. A query was planned within the budget, so this
/// fails only if another has been charged since, or the policy has changed.
pub(crate) fn total_within(
    budget: PrivacyLoss,
    spent: PrivacyLoss,
    charge: PrivacyLoss,
    owner: &str,
) -> Result<PrivacyLoss> {
    let left = budget.minus(spent);
    if left.covers(charge) {
        return Ok(spent.plus(charge));
    }
    let refusal = Error::refused(format!("the budget of owner {owner} can no longer pay {charge}: {left} is left"));
    Err(refusal.with_code(ErrorCode::Policy))
}

/// A file with the highest total that one owner knows to have been spent.
#[derive(Clone, Debug)]
pub(crate) struct SpendingFile(pub PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u32,
    spent: PrivacyLoss,
}

impl SpendingFile {
    /// Nothing has been spent if there is no file.
    pub fn read(&self) -> Result<PrivacyLoss> {
        let path = &self.0;
        if !files::exists(path).map_err(Error::of_file("read", path))? {
            return Ok(PrivacyLoss::default());
        }
        match serde_json::from_str::<Stored>(&read_text(path)?) {
            Ok(stored) if stored.version == VERSION => Ok(stored.spent),
            _ => Err(Error::invalid(format!("cannot make sense of {}", path.display()))),
        }
    }

    /// Raises the total to what `next` makes of it, and returns the new one. Other processes wait meanwhile.
    pub fn raise(&self, next: impl FnOnce(PrivacyLoss) -> Result<PrivacyLoss>) -> Result<PrivacyLoss> {
        // The file itself is replaced, so it cannot hold the lock.
        let path = self.0.with_added_extension("lock");
        let lock = files::create_private(&path).map_err(Error::of_file("write", &path))?;
        lock.lock().map_err(Error::of_file("lock", &path))?;
        let known = self.read()?;
        let spent = next(known)?.highest(known);
        if spent != known {
            let json = serde_json::to_vec(&Stored { version: VERSION, spent }).map_err(Error::failed)?;
            files::replace(&self.0, &json).map_err(Error::of_file("write", &self.0))?;
        }
        Ok(spent)
    }
}
