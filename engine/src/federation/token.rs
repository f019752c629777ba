//! The secret with which an invited member joins. It holds a private key, one party to call first, and a digest by
//! which the member knows all the others.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orq_error::{Error, Result};
use orq_net::{Certificate, Identity, generate_key};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::config::{Draft, Federation, Invitation, Member, Role, check_name};
use super::consent::parse_new_policy;
use super::id::Hex;
use crate::query::{decode, encode};

/// This names the format, and keeps a token from starting like an option.
const PREFIX: &str = "orq1-";
const CHECKSUM_BYTES: usize = 8;

pub struct Token {
    content: Content,
    pub(super) identity: Identity,
    pub(super) contact_certificate: Certificate,
}

/// Keys and certificates are in DER form.
#[derive(Serialize, Deserialize)]
struct Content {
    key: Zeroizing<Vec<u8>>,
    certificate: Vec<u8>,
    contact_address: String,
    contact_certificate: Vec<u8>,
    trust: [u8; 32],
}

impl Token {
    /// Lists a new owner or analyst in the draft, and returns the token with which it can join until `expires`.
    pub fn issue(
        draft: &mut Draft,
        name: &str,
        roles: BTreeSet<Role>,
        policy: Option<String>,
        expires: SystemTime,
    ) -> Result<Token> {
        check_name(name)?;
        let federation = match draft.check()? {
            (federation, None) => federation,
            (_, Some(missing)) => return Err(Error::invalid(format!("add the parties before you invite: {missing}"))),
        };
        if federation.member(name).is_some() {
            let listed = Error::invalid(format!("{name} is a member already, or has been invited"));
            return Err(listed.with_help("to invite it anew, first run `orq-sql federation remove`"));
        }
        if let Some(text) = &policy {
            let fault = |fault| Error::invalid(format!("in the proposed policy: {fault}"));
            parse_new_policy(text, &federation.schema).map_err(fault)?;
        }
        let (key, certificate) = generate_key(name, expires).map_err(Error::failed)?;
        let invitation = Some(Invitation { certificate: certificate.clone(), policy });
        draft.set_member(&Member { roles, invitation, ..Member::of(certificate.clone()) })?;
        draft.check()?;

        let contact = &federation.members[federation.relay()];
        let content = Content {
            key: Zeroizing::new(pem::parse(key.as_bytes()).map_err(Error::failed)?.into_contents()),
            certificate: certificate.der().to_vec(),
            contact_address: contact.address.clone().unwrap_or_default(),
            contact_certificate: contact.certificate.der().to_vec(),
            trust: federation.trust_digest().0,
        };
        Token::of(content).ok_or_else(|| Error::failed("the new token is unreadable"))
    }

    fn of(content: Content) -> Option<Token> {
        let pem = |label, der: &[u8]| Zeroizing::new(pem::encode(&pem::Pem::new(label, der)));
        let certificate = |der| Certificate::from_pem(&pem("CERTIFICATE", der)).ok();
        let identity =
            Identity::from_pem(&pem("PRIVATE KEY", &content.key), certificate(&content.certificate)?).ok()?;
        let contact_certificate = certificate(&content.contact_certificate)?;
        let is_plain = content.contact_address.chars().all(|c| c.is_ascii_graphic());
        is_plain.then_some(Token { content, identity, contact_certificate })
    }

    /// Returns the text that the invited member is sent.
    pub fn reveal(&self) -> Zeroizing<String> {
        let mut bytes = Zeroizing::new(encode(&self.content));
        let checksum = checksum(&bytes);
        bytes.extend(checksum);
        Zeroizing::new(format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(&*bytes)))
    }

    /// Returns the name of the invited member.
    pub fn name(&self) -> &str {
        self.certificate().name()
    }

    pub(super) fn certificate(&self) -> &Certificate {
        self.identity.certificate()
    }

    pub(super) fn contact_address(&self) -> &str {
        &self.content.contact_address
    }

    /// Returns the invited member's place, if this is the federation that the token was made for.
    pub(super) fn place_in(&self, federation: &Federation) -> Result<usize> {
        if federation.trust_digest().0 != self.content.trust {
            let message = "the parties, their keys, the protocol or `trial` are not those that the token was made for";
            return Err(Error::refused(message).with_help("ask for a new invitation"));
        }
        let is_invited = |member: &Member| member.invitation.is_some() && member.certificate == *self.certificate();
        let place = federation.members.iter().position(is_invited);
        place.ok_or_else(|| Error::refused("the parties' federation.toml has no invitation for this token"))
    }
}

impl FromStr for Token {
    type Err = Error;

    /// Reads a token, also one that a mail program has broken into lines. The error never quotes it.
    fn from_str(text: &str) -> Result<Token> {
        let text = Zeroizing::new(String::from_iter(text.trim_start_matches('\u{feff}').split_whitespace()));
        let read = || {
            let bytes = Zeroizing::new(URL_SAFE_NO_PAD.decode(text.strip_prefix(PREFIX)?).ok()?);
            let (content, found) = bytes.split_last_chunk()?;
            if *found != checksum(content) {
                return None;
            }
            Token::of(decode(content)?)
        };
        read().ok_or_else(|| Error::invalid("this token is incomplete or has been altered: copy all of it again"))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("name", &self.name()).finish_non_exhaustive()
    }
}

fn checksum(content: &[u8]) -> [u8; CHECKSUM_BYTES] {
    Hex::of("token", &content).0
}
