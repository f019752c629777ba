//! `federation.toml`: all that the members agree on. Nothing in it is secret.

mod changes;
mod draft;
mod federation;
mod invitation;
mod member;
mod schema;
mod summary;
#[cfg(test)]
mod tests;

pub use draft::Draft;
pub use federation::Federation;
pub(crate) use federation::{DEFAULT_MAX_KEY_COLLISIONS, DEFAULT_TIMEOUT_SECONDS, FILE_NAME};
pub use invitation::{Invitation, KeyBinding, KeyBindings};
pub(crate) use member::check_name;
pub use member::{Member, Role};
pub(crate) use schema::{find_table, schema_mismatch};
pub use schema::{parse_schema, table_digest};
pub(crate) use summary::ConfigSummary;
