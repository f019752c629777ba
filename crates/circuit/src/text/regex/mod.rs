//! Regular expressions with a public pattern, in PostgreSQL's syntax.

mod automaton;
mod syntax;

pub use automaton::Regex;
