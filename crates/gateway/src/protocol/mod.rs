//! PostgreSQL's wire protocol: messages, authentication, types, and the text and binary formats of values.

pub mod decode;
pub mod encode;
pub mod login;
pub mod types;
pub mod wire;
