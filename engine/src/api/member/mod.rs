//! One member inside your own program, over that program's own links.
//!
//! Each organisation's program makes a [`Key`] and sends the others its [`Certificate`]. All list the same [`Roster`],
//! open a [`Link`] to their peers in any way that they like, and [join](Member::join), which exchanges their signed
//! policies. Then each owner [adds](Member::add) its rows, and all run the same SQL. Follow a call:
//!
//! 1. Each member tells the others a hash of the SQL, and its padded row count in each table.
//! 2. Each checks a query against all policies, logs it and plans it. They compare a hash of the plan.
//! 3. Only then do the owners share the columns that the parties lack.
//! 4. The parties run the plan, and send their shares of the result to the analyst.
//! 5. When the whole script has run, and nobody waits for it any more, the analyst reads the results.

mod keys;
mod link;
mod session;
mod settings;

pub use keys::{Certificate, Key, Roster};
pub use link::Link;
pub use session::Member;
