//! The statements that an owner signs to set its policy or to rule on a proposal.

use std::collections::BTreeSet;

use orq_error::{Error, Result};
use orq_net::{Certificate, Identity};
use serde::{Deserialize, Serialize};

use super::decision::Ruling;
use super::proposal::ProposalId;
use super::scope::WildcardScope;
use crate::federation::config::{Federation, Member};
use crate::federation::home::Home;
use crate::federation::id::{Digest, Hex};

const VERSION: u32 = 1;
/// This separates these signatures from any other use of the key. Stored signatures cover it, so it must not change.
const PURPOSE: &str = "owner's paper";
/// This leaves room for the longest policy as JSON, and the names of all columns.
const MAX_BYTES: usize = (512 << 10) + orq_catalog::MAX_SQL_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum ConsentAction {
    /// Takes the place of the owner's earlier policy.
    Policy { text: String },
    /// `digest` is that of the proposal as the owner saw it.
    Ruling {
        proposal: ProposalId,
        digest: Digest,
        analyst: String,
        ruling: Ruling,
        /// For an approval, the disclosures that the owner was shown. A run makes no others.
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        leaks: BTreeSet<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConsentStatement {
    version: u32,
    /// The digest of the parties' certificates, so that the statement holds in no other federation.
    parties: Digest,
    pub owner: String,
    /// An owner numbers its statements from 1.
    pub serial: u64,
    #[serde(rename = "deed")]
    pub action: ConsentAction,
    /// For a policy, this is what its `*` stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) scope: Option<WildcardScope>,
}

/// A [`ConsentStatement`] as JSON, with its owner's signature of those very bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedStatement {
    pub text: String,
    pub signature: Hex<64>,
}

fn parties_digest(federation: &Federation) -> Digest {
    let parties = federation.members.iter().take(federation.scheme.parties());
    Digest::of("parties", &Vec::from_iter(parties.map(|party| party.certificate.der())))
}

impl ConsentStatement {
    /// The statement holds only among the members whose digest is `parties`.
    pub(crate) fn new(parties: Digest, owner: &str, serial: u64, action: ConsentAction) -> ConsentStatement {
        ConsentStatement { version: VERSION, parties, owner: owner.to_owned(), serial, action, scope: None }
    }

    pub(crate) fn sign(&self, identity: &Identity) -> Result<SignedStatement> {
        let text = serde_json::to_string(self).map_err(Error::failed)?;
        let signature = identity.sign(PURPOSE, text.as_bytes()).map_err(Error::failed)?;
        let signature = signature.try_into().map_err(|_| Error::failed("the key is not an Ed25519 key"))?;
        Ok(SignedStatement { text, signature: Hex(signature) })
    }
}

impl SignedStatement {
    /// Signs a statement as the member whose home this is.
    pub(crate) fn by(
        home: &Home,
        serial: u64,
        action: ConsentAction,
        scope: Option<WildcardScope>,
    ) -> Result<SignedStatement> {
        let mut statement = ConsentStatement::new(parties_digest(&home.federation), home.name(), serial, action);
        statement.scope = scope;
        statement.sign(&home.identity)
    }

    /// Parses the statement, whoever signed it.
    pub fn unchecked(&self) -> Result<ConsentStatement> {
        if self.text.len() <= MAX_BYTES
            && let Ok(statement) = serde_json::from_str::<ConsentStatement>(&self.text)
            && statement.version == VERSION
        {
            return Ok(statement);
        }
        Err(Error::invalid(format!("this is no paper of version {VERSION} and up to {MAX_BYTES} bytes")))
    }

    /// Returns the statement, if `owner` signed it for this federation.
    pub fn check(&self, owner: &Member, federation: &Federation) -> Result<ConsentStatement> {
        // A token signs only its member's key.
        if !owner.has_key() {
            return Err(Error::refused(format!("the key of {}, who was invited, is not known", owner.name)));
        }
        self.verify(&owner.name, &owner.certificate, parties_digest(federation))
    }

    /// Returns the statement, if the holder of `certificate` signed it as `name` for these `parties`.
    pub(crate) fn verify(&self, name: &str, certificate: &Certificate, parties: Digest) -> Result<ConsentStatement> {
        let statement = self.unchecked()?;
        let is_signed = certificate.verifies(PURPOSE, self.text.as_bytes(), &self.signature.0);
        if !is_signed || statement.owner != name {
            return Err(Error::refused(format!("this paper does not bear the name and signature of {name}")));
        }
        if statement.parties != parties {
            return Err(Error::refused(format!("{name} signed this paper for other parties")));
        }
        Ok(statement)
    }
}
