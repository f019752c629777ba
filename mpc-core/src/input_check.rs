//! The consistency check on replicated inputs: all holders of a component must have been sent the same bytes.
//!
//! An owner could otherwise have the check of its order read one copy and a merge another, and the merge would open
//! positions that tell of other owners' keys. Under malicious security, one who colludes with a party could also make two
//! honest parties compute different messages, and the difference would show their secrets.

use orq_net::Stream;

use crate::error::{Error, Result};
use crate::input::SharedInput;
use crate::scheme::Scheme;

/// One party's hashes of an upload, one for each party that it must agree with.
pub struct InputCheck {
    /// Each hasher is paired with the other party's number. Where no component has two holders, there are none.
    hashers: Vec<(usize, blake3::Hasher)>,
}

impl InputCheck {
    pub fn new(scheme: Scheme, party: usize) -> InputCheck {
        let is_replicated = scheme.sharing().held(0).count() > 1;
        let others = (0..scheme.parties()).filter(|&other| other != party && is_replicated);
        InputCheck { hashers: others.map(|other| (other, blake3::Hasher::new())).collect() }
    }

    /// Hashes the next piece of an upload. All parties add the pieces in the same order.
    pub fn add(&mut self, input: &SharedInput) -> Result<()> {
        for (other, hasher) in &mut self.hashers {
            input.hash_common(*other, hasher)?;
        }
        Ok(())
    }

    /// Compares the hashes. An upload may be used only if this succeeds at every party.
    pub fn finish(self, stream: &mut Stream) -> Result<()> {
        for (other, hasher) in &self.hashers {
            stream.send(*other, hasher.finalize().as_bytes().to_vec())?;
        }
        for (other, hasher) in &self.hashers {
            let theirs = stream.receive(*other, blake3::OUT_LEN).map_err(|error| Error::from(error).into_cheating())?;
            if hasher.finalize() != theirs[..] {
                let me = stream.me();
                return Err(Error::Cheating(format!("parties {me} and {other} hold different copies of an upload")));
            }
        }
        Ok(())
    }
}
