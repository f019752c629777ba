//! The processes that run the lanes of a plan that is spread.
//!
//! Each party has one *site* for each of its workers, or is its own site if it has none. A party with workers is their
//! *driver*. One *run* of a plan goes this way:
//!
//! 1. The driver invites its workers through their cluster. Each draws a key for this run, and answers with its
//!    certificate and a port (`worker`). Nothing else passes the cluster unsealed.
//! 2. The driver dials them over TLS (`driver`), and names their certificates to the other parties.
//! 3. It sends each worker the program, the run's keys and the paths of the files (`messages`).
//! 4. Each site connects to those that have the same lanes at the other parties (`layout`, `links`), and follows the
//!    program. The site with the first lane hands back the outputs.
//!
//! Nothing of a run is used again, so whoever fails only has to tell the others.

pub(crate) mod driver;
pub(crate) mod layout;
pub(crate) mod links;
pub(crate) mod messages;
pub(crate) mod worker;
