//! Turns a failed TLS handshake into a message that says what to mend.

use orq_error::Error;
use orq_net::{Certificate, HandshakeError};

use crate::federation::config::FILE_NAME;
use crate::federation::home::Home;
use crate::federation::units;

/// Names a party or the dealer, and the way by which it is reached.
pub(super) fn describe_peer(home: &Home, peer: usize) -> String {
    let federation = &home.federation;
    let name = home.federation.name(peer);
    match &federation.members[peer].address {
        Some(address) => format!("{name} at {address}"),
        None => format!("{name} (through {})", federation.name(federation.relay())),
    }
}

pub(super) fn explain_to_caller(home: &Home, peer: usize, error: HandshakeError) -> Error {
    let me = home.name();
    let name = home.federation.name(peer);
    let there = describe_peer(home, peer);
    if !home.member().has_key() {
        return explain_to_invitee(&there, error);
    }
    let holder = |shown: &Certificate| home.federation.members.iter().find(|member| member.certificate == *shown);
    Error::failed(match error {
        HandshakeError::Unknown(shown) => match (shown.as_ref().and_then(holder), shown.as_ref()) {
            (Some(other), _) => {
                format!("{there} shows the certificate of {}: have two addresses been swapped?", other.name)
            }
            (None, shown) => format!(
                "{there} shows a certificate{} that the {FILE_NAME} of {me} does not list: it has a new one, which \
                 `orq-sql sync` takes, or belongs to another federation",
                shown.map(|shown| format!(" for \"{}\"", shown.name())).unwrap_or_default()
            ),
        },
        HandshakeError::Expired(shown) => {
            format!("the certificate of {name} expired on {}", units::date(shown.expires()))
        }
        HandshakeError::WithoutKey(_) => format!("{there} shows the right certificate, but does not hold its key"),
        HandshakeError::WeAreUnknown if *home.identity.certificate() != home.member().certificate => {
            format!("{name} no longer takes this key of {me}: the upload or the run that it was for has ended")
        }
        HandshakeError::WeAreUnknown if home.member().invitation.is_some() => {
            format!(
                "{name} does not know the certificate of {me}: it has been removed, or must run `orq-sql join` \
                 again. Or {name} has lost its store, and needs --rebuild"
            )
        }
        HandshakeError::WeAreUnknown => {
            format!("{name} does not know the certificate of {me}: its {FILE_NAME} lists none for {me}, or another")
        }
        HandshakeError::WeAreExpired => format!("by the clock of {name}, the certificate of {me} has expired"),
        HandshakeError::NotTls(why) => format!("what answers for {there} is no orq-sql party: {why}"),
        HandshakeError::Broken(why) => format!("cannot reach {there}: {why}"),
    })
}

/// `there` names the party that a token's holder has called.
pub(super) fn explain_to_invitee(there: &str, error: HandshakeError) -> Error {
    match error {
        HandshakeError::WeAreUnknown => Error::refused(format!(
            "{there} has no invitation for this token: that has been taken back, or the party has yet to reload {FILE_NAME}"
        )),
        HandshakeError::WeAreExpired => Error::refused(format!("by the clock of {there}, the token has expired")),
        HandshakeError::Unknown(_) | HandshakeError::WithoutKey(_) => {
            Error::failed(format!("what answers for {there} has not the key that the token names"))
        }
        other => Error::failed(format!("cannot reach {there}: {other}")),
    }
}

pub(super) fn explain_to_answerer(home: &Home, error: HandshakeError) -> Error {
    let me = home.name();
    Error::failed(match error {
        HandshakeError::Unknown(Some(shown)) if home.federation.member(shown.name()).is_some() => {
            format!("a caller shows a certificate for {} that is not the one in {FILE_NAME}", shown.name())
        }
        HandshakeError::Unknown(Some(shown)) => {
            format!("a caller shows a certificate for \"{}\", whom {FILE_NAME} does not list", shown.name())
        }
        HandshakeError::Expired(shown) => {
            format!("the certificate of {} expired on {}", shown.name(), units::date(shown.expires()))
        }
        HandshakeError::WithoutKey(shown) => {
            format!("a caller shows the certificate of {}, but does not hold its key", shown.name())
        }
        HandshakeError::WeAreUnknown => format!("a caller's {FILE_NAME} has another certificate for {me}"),
        HandshakeError::WeAreExpired => format!("a caller says that the certificate of {me} has expired"),
        other => other.to_string(),
    })
}
