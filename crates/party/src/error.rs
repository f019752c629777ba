//! Errors that cross the network. None holds a value or a share.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use orq_catalog::{SqlError, escape_controls};
use orq_net::NetError;
use orq_runtime::ErrorKind;
use serde::{Deserialize, Serialize};

use crate::Federation;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// In the order in which they explain a job's end, when members fail in different ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind {
    Invalid,
    Failed,
    Refused,
    Cheating,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub(crate) kind: Kind,
    pub(crate) message: String,
    /// The party at which it began, if that is not the member who holds it.
    pub(crate) origin: Option<String>,
    /// It was found in a result, so the parties must not be able to tell that it happened.
    #[serde(skip)]
    pub(crate) is_secret: bool,
}

impl Error {
    pub(crate) fn new(kind: Kind, message: impl Display) -> Error {
        Error { kind, message: message.to_string(), origin: None, is_secret: false }
    }

    pub(crate) fn failed(message: impl Display) -> Error {
        Error::new(Kind::Failed, message)
    }

    pub(crate) fn invalid(message: impl Display) -> Error {
        Error::new(Kind::Invalid, message)
    }

    pub(crate) fn refused(message: impl Display) -> Error {
        Error::new(Kind::Refused, message)
    }

    pub(crate) fn of_sql(error: &SqlError, source: &str) -> Error {
        Error::new(if error.limit { Kind::Refused } else { Kind::Invalid }, error.render(source))
    }

    /// For `map_err`. `verb` is such as "write".
    pub(crate) fn of_file<'a>(verb: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
        move |why| Error::failed(format!("cannot {verb} {}: {why}", path.display()))
    }

    pub(crate) fn with_kind(self, kind: Kind) -> Error {
        Error { kind, ..self }
    }

    /// As told by `party`, whose text is not trusted with a terminal.
    pub(crate) fn told_by(self, party: &str) -> Error {
        let message = self.message.lines().map(escape_controls).collect::<Vec<_>>().join("\n");
        let origin = self.origin.as_deref().unwrap_or(party);
        Error { origin: Some(escape_controls(origin).into_owned()), ..Error::new(self.kind, message) }
    }

    /// 1 for a failed run, 2 for bad input, 3 for a refusal, 4 for cheating.
    pub fn exit_status(&self) -> u8 {
        match self.kind {
            Kind::Failed => 1,
            Kind::Invalid => 2,
            Kind::Refused => 3,
            Kind::Cheating => 4,
        }
    }

    /// As the reason of an abort by the member `me`.
    pub(crate) fn to_reason(&self, me: &str) -> String {
        format!("{} {} {}", self.exit_status(), self.origin.as_deref().unwrap_or(me), self.message)
    }

    /// Names the members that the network knows by number.
    pub(crate) fn of_net(error: NetError, federation: &Federation) -> Error {
        let name = |member| federation.name(member);
        match error {
            NetError::Lost { peer, reason } => Error::failed(format!("lost the link to {}: {reason}", name(peer))),
            NetError::Silent { peer, .. } => federation.timed_out(format!("{} has sent nothing", name(peer))),
            NetError::Protocol { peer, fault } => Error::failed(format!("{} broke the protocol: {fault}", name(peer))),
            NetError::Aborted { by, reason, .. } => {
                let mut parts = reason.splitn(3, ' ');
                let kind = match parts.next() {
                    Some("2") => Kind::Invalid,
                    Some("3") => Kind::Refused,
                    Some("4") => Kind::Cheating,
                    _ => Kind::Failed,
                };
                let origin = parts.next().filter(|origin| federation.member(origin).is_some()).unwrap_or(name(by));
                Error::new(kind, parts.next().unwrap_or(&reason)).told_by(origin)
            }
            other => Error::failed(other),
        }
    }
}

impl From<orq_runtime::Error> for Error {
    fn from(error: orq_runtime::Error) -> Error {
        let kind = match error.kind() {
            ErrorKind::Invalid => Kind::Invalid,
            ErrorKind::Refused => Kind::Refused,
            ErrorKind::Cheating => Kind::Cheating,
            _ => Kind::Failed,
        };
        Error::new(kind, error)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.origin, self.kind) {
            (Some(party), Kind::Failed | Kind::Cheating) => write!(f, "{party}: {}", self.message),
            // All parties give these alike.
            _ => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}
