//! What an embedding program chooses.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use orq_catalog::Schema;
use orq_cost::Network;
use orq_error::Result;
use orq_ingest::ReadOptions;
use orq_mpc::Scheme;
use orq_planner::{Function, Functions, Rule, SortChoice};

use crate::node::Limits;

/// How a [`Session`](crate::Session) works. Start from the default, and change its fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The protocol that the parties run.
    pub protocol: Scheme,
    /// The links that plans are optimised for.
    pub network: Network,
    /// The sorting algorithms that plans may use.
    pub sort: SortChoice,
    /// The planner's rules that are turned off.
    pub disabled: Vec<Rule>,
    /// The size of `TEXT`, in bytes.
    pub text_bytes: u32,
    /// What is stated of files that do not show it.
    pub read: ReadOptions,
    /// The text of a policy file. Without one, any query runs.
    ///
    /// In an `Engine` every owner has it, and the analyst is named `analyst`. A `Member` signs its own, which calls the
    /// analyst by its name in the roster.
    pub policy: Option<String>,
    /// The file in which a `Member` keeps what has been spent of its privacy budget. A policy with `[[noise]]` needs
    /// one, and it must be the same in every join with these people's rows.
    pub ledger: Option<PathBuf>,
    /// Whether the owners stay online and compute on their own rows.
    pub federated: bool,
    /// Functions and aggregates of your own, which queries may call.
    pub functions: Vec<Function>,
    /// The bytes that planning, shares, a running plan and results may take: those of one `Member`, or of all parties of
    /// an `Engine` together. A larger plan goes through the disk. `None` is half of the memory that the machine and its
    /// control groups allow for a `Member`, and all of it for an `Engine`.
    pub memory_limit: Option<u64>,
    /// The folder for what does not fit the memory limit. `None` is the system's folder for temporary files.
    pub temp_dir: Option<PathBuf>,
    /// Runs every plan in blocks of so many rows, and spills them all. This is for tests.
    #[doc(hidden)]
    pub block_rows: Option<NonZero<usize>>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            protocol: Scheme::default(),
            network: Network::default(),
            sort: SortChoice::default(),
            disabled: Vec::new(),
            text_bytes: orq_catalog::DEFAULT_TEXT_BYTES,
            read: ReadOptions::default(),
            policy: None,
            ledger: None,
            federated: false,
            functions: Vec::new(),
            memory_limit: None,
            temp_dir: None,
            block_rows: None,
        }
    }
}

impl Options {
    pub(crate) fn for_planner(&self) -> orq_planner::Options {
        orq_planner::Options {
            network: self.network,
            sort: self.sort,
            disabled: self.disabled.clone(),
            max_join_rows: None,
            epsilon: None,
            max_rows_per_person: None,
            require_all_owners: false,
        }
    }

    /// Gives the limits, with so much memory unless another amount is chosen.
    pub(crate) fn limits(&self, default_memory: u64) -> Limits {
        Limits {
            memory: self.memory_limit.unwrap_or(default_memory),
            temp_dir: self.temp_dir.clone().unwrap_or_else(std::env::temp_dir),
            block_rows: self.block_rows.map(NonZero::get),
            in_batches: false,
        }
    }

    /// Checks and gives the schema that `sql` defines, and the functions.
    pub(crate) fn checked(&self, sql: &str) -> Result<(Arc<Schema>, Functions)> {
        let in_sql = |error: orq_catalog::SqlError| error.in_source(sql);
        let schema = Schema::parse(sql, self.text_bytes).map_err(in_sql)?;
        orq_planner::check_schema(&schema).map_err(in_sql)?;
        Ok((Arc::new(schema), Functions::new(self.functions.clone()).map_err(in_sql)?))
    }
}
