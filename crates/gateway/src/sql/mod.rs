//! What the gateway reads of a client's SQL by itself. It works on tokens, and leaves parsing queries to the engine.

pub mod command;
pub mod copy;
pub mod placeholders;
pub mod script;
