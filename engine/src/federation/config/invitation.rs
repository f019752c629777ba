//! A member that is listed before it has a key, and the proof by which its key takes the place of its token's.
//!
//! `federation.toml` holds only the public half of the token's key, and does not change when the member joins. So
//! whoever has that file can verify a [`KeyBinding`], and nobody without the token can make one.

use std::collections::BTreeMap;

use orq_error::{Error, Result};
use orq_net::{Certificate, Identity};
use serde::{Deserialize, Serialize};

use super::federation::Federation;
use crate::federation::id::{Digest, Hex};
use crate::query::encode;

/// Stored signatures cover this, so it must not change.
const PURPOSE: &str = "key binding";
/// Every party keeps the certificate for ever, and compares it in every handshake.
const MAX_CERTIFICATE_BYTES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invitation {
    /// The certificate of the token's key, which expires with the token.
    pub certificate: Certificate,
    /// The policy that the inviter proposes. It has no force unless the member signs it.
    pub policy: Option<String>,
}

/// A member's own certificate, signed by its token's key and by the new key itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyBinding {
    certificate: String,
    by_token: Hex<64>,
    by_key: Hex<64>,
}

/// The binding of each invitation that has been used, by its [`id`](Invitation::id).
pub type KeyBindings = BTreeMap<Digest, KeyBinding>;

impl Invitation {
    pub fn id(&self) -> Digest {
        Digest::of("invitation", &self.certificate.der())
    }
}

impl KeyBinding {
    pub(crate) fn sign(token: &Identity, own: &Identity) -> Result<KeyBinding> {
        let message = signed_message(token.certificate(), own.certificate());
        let signature = |signer: &Identity| {
            let bytes = signer.sign(PURPOSE, &message).map_err(Error::failed)?;
            bytes.try_into().map(Hex).map_err(|_| Error::failed("the key is not an Ed25519 key"))
        };
        Ok(KeyBinding { certificate: own.certificate().to_pem(), by_token: signature(token)?, by_key: signature(own)? })
    }

    /// Returns the member's own certificate, if the holder of the token with this certificate has bound it.
    pub fn verify(&self, token: &Certificate) -> Result<Certificate> {
        let name = token.name();
        if self.certificate.len() <= MAX_CERTIFICATE_BYTES
            && let Ok(own) = Certificate::from_pem(&self.certificate)
            && own.name() == name
            && own != *token
        {
            let message = signed_message(token, &own);
            if token.verifies(PURPOSE, &message, &self.by_token.0) && own.verifies(PURPOSE, &message, &self.by_key.0) {
                return Ok(own);
            }
        }
        Err(Error::refused(format!("a key that is said to be that of {name} was not bound by its token")))
    }
}

impl Federation {
    /// Whether `bindings` has the key of an invited member that this copy has no key for.
    pub fn lacks_keys_in(&self, bindings: &KeyBindings) -> bool {
        let waiting = self.members.iter().filter(|member| !member.has_key());
        waiting.flat_map(|member| &member.invitation).any(|invitation| bindings.contains_key(&invitation.id()))
    }

    /// Returns this copy with the own certificates of the members that have joined. The fingerprint stays the same.
    pub fn with_keys(&self, bindings: &KeyBindings) -> Result<Federation> {
        let mut federation = self.clone();
        for member in &mut federation.members {
            if let Some(invitation) = &member.invitation
                && let Some(binding) = bindings.get(&invitation.id())
            {
                member.certificate = binding.verify(&invitation.certificate)?;
            }
        }
        Ok(federation)
    }
}

fn signed_message(token: &Certificate, own: &Certificate) -> Vec<u8> {
    encode(&(token.der(), own.der()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_token_binds_a_key_and_only_one_of_its_own_name() {
        let [token, own, other, stranger] =
            ["west", "west", "west", "east"].map(|name| Identity::generate(name).unwrap());
        let verify = |binding: &KeyBinding| binding.verify(token.certificate());
        let binding = KeyBinding::sign(&token, &own).unwrap();
        assert_eq!(verify(&binding).unwrap(), *own.certificate());
        assert!(verify(&KeyBinding { certificate: other.certificate().to_pem(), ..binding.clone() }).is_err());
        assert!(verify(&KeyBinding { by_key: binding.by_token, ..binding }).is_err());
        for (signer, bound) in [(&other, &own), (&token, &stranger), (&token, &token)] {
            assert!(verify(&KeyBinding::sign(signer, bound).unwrap()).is_err());
        }
    }
}
