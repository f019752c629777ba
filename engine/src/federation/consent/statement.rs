//! What an owner signs.

use std::collections::BTreeSet;

use orq_error::{Error, Result};
use orq_net::{Certificate, Identity};
use serde::{Deserialize, Serialize};

use super::proposal::{ProposalId, Ruling};
use super::scope::Scope;
use crate::federation::config::{Federation, Member};
use crate::federation::home::Home;
use crate::federation::id::{Digest, Hex};

const VERSION: u32 = 1;
const PURPOSE: &str = "owner's paper";
/// The longest policy as JSON, and the names of all columns.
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
    /// Of the parties' certificates, so that it holds in no other federation.
    parties: Digest,
    pub owner: String,
    /// An owner numbers its papers from 1.
    pub serial: u64,
    #[serde(rename = "deed")]
    pub action: ConsentAction,
    /// For a policy, this is what its `*` stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) scope: Option<Scope>,
}

/// A [`ConsentStatement`] as JSON, with its owner's signature of those very bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedStatement {
    pub text: String,
    pub signature: Hex<64>,
}

fn parties(federation: &Federation) -> Digest {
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
    pub fn by(home: &Home, serial: u64, action: ConsentAction, scope: Option<Scope>) -> Result<SignedStatement> {
        let mut statement = ConsentStatement::new(parties(&home.federation), home.name(), serial, action);
        statement.scope = scope;
        statement.sign(&home.identity)
    }

    /// What it says, whoever signed it.
    pub fn unchecked(&self) -> Result<ConsentStatement> {
        let statement =
            (self.text.len() <= MAX_BYTES).then(|| serde_json::from_str::<ConsentStatement>(&self.text).ok()).flatten();
        let statement = statement.filter(|statement| statement.version == VERSION);
        statement
            .ok_or_else(|| Error::invalid(format!("this is no paper of version {VERSION} and up to {MAX_BYTES} bytes")))
    }

    /// The paper, if it is that of `owner` for this federation.
    pub fn check(&self, owner: &Member, federation: &Federation) -> Result<ConsentStatement> {
        self.verify(&owner.name, &owner.certificate, parties(federation))
    }

    /// Gives the statement, if the holder of `certificate` signed it as `name` for these `parties`.
    pub(crate) fn verify(&self, name: &str, certificate: &Certificate, parties: Digest) -> Result<ConsentStatement> {
        let statement = self.unchecked()?;
        if statement.owner != name || !certificate.verifies(PURPOSE, self.text.as_bytes(), &self.signature.0) {
            Err(Error::refused(format!("this paper does not bear the name and signature of {name}")))
        } else if statement.parties != parties {
            Err(Error::refused(format!("{name} signed this paper for other parties")))
        } else {
            Ok(statement)
        }
    }
}
