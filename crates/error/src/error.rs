//! Why something was not done.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::code::ErrorCode;
use crate::link::NetError;
use crate::place::{Place, render_error};
use crate::text::{escape_controls, escape_lines};

/// A value, or why there is none.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// The characters of a message that fit into an abort's reason, whatever they are.
const REASON_CHARS: usize = 600;

/// Why something was not done. It crosses the network whole, and never holds a stored value or a share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Error {
    #[doc(hidden)]
    pub kind: ErrorKind,
    #[doc(hidden)]
    pub message: String,
    #[doc(hidden)]
    pub origin: Option<String>,
    #[serde(default)]
    code: ErrorCode,
    #[serde(default)]
    place: Option<Box<Place>>,
    #[serde(default)]
    help: Option<String>,
    /// The fault of the links that it began as, whose members have numbers until someone knows their names.
    #[serde(skip)]
    link_fault: Option<Box<NetError>>,
}

/// What a caller may tell errors apart by. Their messages may change between releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The run failed: a member is unreachable, unknown or damaged.
    Failed,
    /// Bad usage, SQL, schema or data.
    Invalid,
    /// Refused by a policy or a stated limit.
    Refused,
    /// A party was caught cheating. Do not retry.
    Cheating,
    /// The caller stopped it.
    Cancelled,
}

impl ErrorKind {
    /// The status with which the command line exits.
    pub fn exit_status(self) -> u8 {
        match self {
            ErrorKind::Failed | ErrorKind::Cancelled => 1,
            ErrorKind::Invalid => 2,
            ErrorKind::Refused => 3,
            ErrorKind::Cheating => 4,
        }
    }

    /// When members fail in different ways, the kind of the highest rank explains the job's end.
    #[doc(hidden)]
    pub fn rank(self) -> u8 {
        match self {
            ErrorKind::Invalid => 0,
            ErrorKind::Failed => 1,
            ErrorKind::Cancelled => 2,
            ErrorKind::Refused => 3,
            ErrorKind::Cheating => 4,
        }
    }
}

impl Error {
    /// An error of the caller's own, such as a callback returns.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        Error { kind, message, origin: None, code: ErrorCode::Other, place: None, help: None, link_fault: None }
    }

    /// The kind of fault.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, more closely.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The message alone. Printing the error adds its origin, place and help.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where in the SQL the fault is.
    pub fn place(&self) -> Option<&Place> {
        self.place.as_deref()
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// The member at which it began, if that is another.
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref()
    }
}

#[doc(hidden)]
impl Error {
    pub fn failed(message: impl Display) -> Error {
        Error::new(ErrorKind::Failed, message.to_string())
    }

    pub fn invalid(message: impl Display) -> Error {
        Error::new(ErrorKind::Invalid, message.to_string())
    }

    pub fn refused(message: impl Display) -> Error {
        Error::new(ErrorKind::Refused, message.to_string())
    }

    pub fn cheating(evidence: impl Display) -> Error {
        Error::new(ErrorKind::Cheating, format!("a party was caught cheating: {evidence}"))
    }

    /// This is for `map_err`. `verb` is such as "write".
    pub fn of_file<'a>(verb: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
        move |why| Error::failed(format!("cannot {verb} {}: {why}", path.display()))
    }

    pub fn with_kind(self, kind: ErrorKind) -> Error {
        Error { kind, ..self }
    }

    pub fn with_code(self, code: ErrorCode) -> Error {
        Error { code, ..self }
    }

    pub fn with_place(self, place: Option<Place>) -> Error {
        Error { place: place.map(Box::new), ..self }
    }

    pub fn with_help(self, help: impl Into<String>) -> Error {
        Error { help: Some(help.into()), ..self }
    }

    pub fn with_message(self, message: String) -> Error {
        Error { message, ..self }
    }

    /// The same fault in a script, where the SQL that it points into begins at this line and column.
    pub fn within_script(mut self, line: u64, column: u64) -> Error {
        if let Some(place) = &mut self.place {
            if place.line == 1 {
                place.column = place.column.saturating_add(column.saturating_sub(1));
            }
            place.line = place.line.saturating_add(line.saturating_sub(1));
        }
        self
    }

    /// The error as `member` told it, whose text is not trusted with a terminal.
    pub fn told_by(self, member: &str) -> Error {
        let origin = escape_controls(self.origin.as_deref().unwrap_or(member)).into_owned();
        Error { origin: Some(origin), message: escape_lines(&self.message), ..self }
    }

    pub fn exit_status(&self) -> u8 {
        self.kind.exit_status()
    }

    /// The reason with which the member `me` aborts a job. It is short, so the place and the help stay behind.
    pub fn to_reason(&self, me: &str) -> String {
        self.clone().told_by(me).to_anonymous_reason()
    }

    /// The same, where those who hear it take its sender for its origin unless it names one.
    pub fn to_anonymous_reason(&self) -> String {
        let message: String = escape_lines(&self.message).chars().take(REASON_CHARS).collect();
        let brief = Error { code: self.code, origin: self.origin.clone(), ..Error::new(self.kind, message) };
        serde_json::to_string(&brief).unwrap_or_default()
    }

    /// A member broke the rules of a link, under a protocol that takes that for cheating.
    pub fn cheating_by(fault: NetError) -> Error {
        Error { link_fault: Some(Box::new(fault.clone())), ..Error::cheating(fault) }
    }

    /// If this began as a fault of the links, gives each member that they know by number its `name`.
    pub fn naming_members<'a>(mut self, name: impl Fn(usize) -> &'a str) -> Error {
        let Some(fault) = self.link_fault.take() else { return self };
        let message = match *fault {
            NetError::Lost { peer, reason } => format!("lost the link to {}: {reason}", name(peer)),
            NetError::Silent { peer, seconds } => format!("{} has sent nothing for {seconds} s", name(peer)),
            NetError::Protocol { peer, fault } => format!("{} broke the protocol: {fault}", name(peer)),
            NetError::Aborted { by, reason, .. } => return Error::from_reason(&reason).told_by(name(by)),
            _ => return self,
        };
        if self.kind == ErrorKind::Cheating { Error::cheating(message) } else { self.with_message(message) }
    }

    /// Reads the reason with which a peer aborted a job. A reason that is no error's is the message of a failure.
    fn from_reason(reason: &str) -> Error {
        serde_json::from_str(reason).unwrap_or_else(|_| Error::failed(reason))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // All parties refuse alike, so only a failure names its origin.
        if let (Some(member), ErrorKind::Failed | ErrorKind::Cheating) = (&self.origin, self.kind) {
            write!(f, "{member}: ")?;
        }
        f.write_str(&render_error(&self.message, self.place(), self.help()))
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<NetError> for Error {
    fn from(fault: NetError) -> Error {
        let mut error = Error::failed(&fault);
        if let NetError::Aborted { reason, .. } = &fault {
            let told = Error::from_reason(reason);
            if told.kind == ErrorKind::Cheating {
                error = Error::new(ErrorKind::Cheating, escape_lines(&told.message));
            }
        }
        Error { link_fault: Some(Box::new(fault)), ..error }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn aborted(reason: String) -> Error {
        Error::from(NetError::Aborted { job: 1, by: 2, reason })
    }

    #[test]
    fn an_abort_is_a_cheat_by_its_kind_and_never_by_its_words() {
        assert_eq!(aborted(Error::cheating("shares differ").to_anonymous_reason()).kind(), ErrorKind::Cheating);
        let quoted = Error::invalid("no column is named \"a party was caught cheating\"");
        assert_eq!(aborted(quoted.to_anonymous_reason()).kind(), ErrorKind::Failed);
    }

    #[test]
    fn members_are_named_in_a_fault_of_the_links_and_nowhere_else() {
        let name = |member: usize| ["north", "south", "east"][member];
        let fault = NetError::Protocol { peer: 1, fault: "a message is too long".into() };
        let message = "south broke the protocol: a message is too long";
        assert_eq!(Error::from(fault.clone()).naming_members(name), Error::failed(message));
        assert_eq!(Error::cheating_by(fault).naming_members(name), Error::cheating(message));
        assert_eq!(Error::invalid("no column \"member 1\"").naming_members(name).message(), "no column \"member 1\"");

        let refusal = aborted(Error::refused("too large").to_anonymous_reason()).naming_members(name);
        assert_eq!((refusal.kind(), refusal.origin()), (ErrorKind::Refused, Some("east")));
    }
}
