//! What an embedding program chooses, and what it is told.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use orq_catalog::Schema;
use orq_planner::Functions;

use crate::{Error, Function, Network, ReadOptions, Result, Rule, Scheme, SortChoice, lock};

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
    /// In an `Engine` every owner has it, and the analyst is named `analyst`. A `Member`'s is its own, and calls the
    /// analyst by its name in the roster.
    pub policy: Option<String>,
    /// Whether the owners stay online and compute on their own rows.
    pub federated: bool,
    /// Functions and aggregates of your own, which queries may call.
    pub functions: Vec<Function>,
    /// The bytes that planning, shares, a running plan and results may take: those of one `Member`, or of all parties of
    /// an `Engine` together. A query that is predicted to need more is refused. `None` is half of the memory that the
    /// machine and its control groups allow for a `Member`, and all of it for an `Engine`.
    pub memory_limit: Option<u64>,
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
            federated: false,
            functions: Vec::new(),
            memory_limit: None,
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
        }
    }

    /// The schema that `sql` defines, and the functions.
    pub(crate) fn checked(&self, sql: &str) -> Result<(Arc<Schema>, Functions)> {
        let in_sql = |error| Error::in_sql(&error, sql);
        let schema = Schema::parse(sql, self.text_bytes).map_err(in_sql)?;
        orq_planner::check_schema(&schema).map_err(in_sql)?;
        Ok((Arc::new(schema), Functions::new(self.functions.clone()).map_err(in_sql)?))
    }
}

/// Something to show while statements run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A remark for the user, such as how a file was read.
    Note(String),
    /// An owner begins to read a file.
    #[non_exhaustive]
    Reading {
        /// The table that the file is a part of.
        table: String,
        /// The file.
        path: PathBuf,
    },
    /// The parties have advanced.
    #[non_exhaustive]
    Progress {
        /// The predicted seconds of the steps that are done.
        done: f64,
        /// The predicted seconds of all steps.
        total: f64,
    },
    /// An upload to a federation has advanced.
    #[non_exhaustive]
    Sent {
        /// The bytes that have left.
        done: u64,
        /// The bytes of the whole upload.
        total: u64,
    },
}

pub(crate) type OnEvent = Box<dyn FnMut(Event) + Send>;

/// Clones tell the same function.
#[derive(Clone, Default)]
pub(crate) struct Listener(Arc<Mutex<Option<OnEvent>>>);

impl Listener {
    pub fn set(&self, listener: OnEvent) {
        *lock(&self.0) = Some(listener);
    }

    pub fn tell(&self, event: Event) {
        if let Some(listener) = &mut *lock(&self.0) {
            listener(event);
        }
    }
}
