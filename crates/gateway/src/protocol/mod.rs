//! PostgreSQL's wire protocol: messages, TLS, authentication, types, and the text and binary formats of values.

pub mod copy;
pub mod decode;
pub mod encode;
pub mod login;
pub mod tls;
pub mod types;
pub mod wire;
