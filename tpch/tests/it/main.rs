//! The generated files agree with the schema, the queries are filled in, and answers are validated.

mod answers;
mod data;
mod queries;
