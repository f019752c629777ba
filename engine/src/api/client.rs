//! An owner or an analyst of a federation whose parties are other processes.

use std::path::Path;
use std::time::{Duration, SystemTime};

use orq_catalog::{Schema, SqlType, Value};
use orq_error::{Error, ErrorKind, Result};
use orq_ingest::ReadOptions;
use orq_mpc::Scheme;
use orq_planner::Explanation;

use super::cancel::Canceller;
use super::describe;
use super::describe::{Description, Table};
use super::options::Options;
use super::rows::Rows;
use super::session::{Sealed, Session, explanations, filled};
use crate::event::{Event, Listener};
use crate::exec::Answer;
use crate::federation::{self, Home, JobState, Padding};
use crate::outside_runtime::OutsideRuntime;
use crate::query::Goal;

/// A member of a federation. As an analyst it is a [`Session`], and as an owner it [uploads](Client::upload).
///
/// It connects to the parties for each request, so it outlasts their restarts.
pub struct Client {
    inner: OutsideRuntime<federation::Client>,
    read: ReadOptions,
    listener: Listener,
    canceller: Canceller,
}

/// How rows are uploaded. Start from the default, and change its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UploadOptions {
    /// What becomes of this owner's earlier rows.
    pub mode: UploadMode,
    /// Fills the upload with dummies up to this many rows. Without it, an upload outside a trial is filled to at least
    /// 256 rows, and then by at most 7%.
    pub pad: Option<usize>,
    /// Adds no dummies, so that the true count becomes public.
    pub no_pad: bool,
}

/// What becomes of the rows that an owner has in the table already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum UploadMode {
    /// There must be none.
    #[default]
    First,
    /// They are deleted.
    Replace,
    /// They stay.
    Append,
    /// The new rows take their place in the partitions that they have values in, and the other partitions stay.
    ReplacePartitions,
}

/// How a federation stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The parties come in the federation's order.
    pub parties: Vec<PartyStatus>,
    /// The list is empty unless all parties agree on them.
    pub uploads: Vec<Upload>,
    /// A warning says, for example, that a certificate soon expires.
    pub warnings: Vec<String>,
    /// Why the federation cannot serve, if it cannot.
    pub failure: Option<Error>,
}

/// How one party stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartyStatus {
    /// Its name as a member.
    pub name: String,
    /// Whether it answered with the right certificate.
    pub is_reachable: bool,
}

/// Rows that the parties hold of one owner.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upload {
    /// The table that they are a part of.
    pub table: String,
    /// The member who sent them.
    pub owner: String,
    /// The count includes the dummies.
    pub rows: usize,
    /// Whether some may be dummies.
    pub is_padded: bool,
    /// Whether the rows stay with the owner's agent, and are not counted here.
    pub is_live: bool,
    /// When they were uploaded.
    pub time: SystemTime,
}

fn event_of(event: federation::Event) -> Option<Event> {
    match event {
        federation::Event::Note(text) => Some(Event::Note(text)),
        federation::Event::Progress(state @ JobState::Queued { .. }) => Some(Event::Note(state.to_string())),
        federation::Event::Progress(JobState::Running { done, total, .. }) => Some(Event::Progress { done, total }),
        federation::Event::Sent { done, total } => Some(Event::Sent { done, total }),
        _ => None,
    }
}

impl Client {
    /// Reads a member's home: its key and its `federation.toml`.
    ///
    /// Of the options, `network`, `sort`, `disabled` and `read` are a member's to choose. The federation settles the
    /// others, so to ask for another protocol, a policy, functions or a memory limit is an error.
    pub fn open(home: impl AsRef<Path>, options: Options) -> Result<Client> {
        let home = Home::open(home.as_ref())?;
        let protocol = options.protocol;
        let runs = home.federation().scheme();
        if protocol != Scheme::default() && protocol != runs {
            return Err(Error::new(ErrorKind::Invalid, format!("the federation runs {runs}, not {protocol}")));
        } else if options.policy.is_some() || options.ledger.is_some() {
            return Err(Error::new(ErrorKind::Invalid, "in a federation, each owner sets its own policy"));
        } else if !options.functions.is_empty() {
            return Err(Error::new(ErrorKind::Invalid, "a federation's parties have no user-defined functions"));
        } else if options.memory_limit.is_some() || options.temp_dir.is_some() {
            return Err(Error::new(
                ErrorKind::Invalid,
                "in a federation, each party sets its own memory limit and folder",
            ));
        }
        let mut inner = federation::Client::new(home)?;
        let listener = Listener::default();
        let canceller = Canceller::new();
        inner.options = options.for_planner();
        inner.stop = canceller.is_set.clone();
        let told = listener.clone();
        inner.on_event(move |event| {
            if let Some(event) = event_of(event) {
                told.tell(event);
            }
        });
        Ok(Client { inner: OutsideRuntime::new(inner), read: options.read, listener, canceller })
    }

    /// This member's name.
    pub fn name(&self) -> &str {
        &self.inner.home().member().name
    }

    /// Has `listener` called with notes and progress, from any thread.
    pub fn on_event(&mut self, listener: impl FnMut(Event) + Send + 'static) {
        self.listener.set(Box::new(listener));
    }

    /// Checks the rows and shares them as this owner's part of the table, all or nothing. Gives this owner's rows in
    /// the table afterwards, with dummies.
    ///
    /// An upload that fails or is cancelled after its last byte may still take place: [`status`](Client::status) tells.
    pub fn upload(&mut self, table: &str, rows: Rows<'_>, options: UploadOptions) -> Result<usize> {
        let mode = match options.mode {
            UploadMode::First => federation::UploadMode::First,
            UploadMode::Replace => federation::UploadMode::Replace,
            UploadMode::Append => federation::UploadMode::Append,
            UploadMode::ReplacePartitions => federation::UploadMode::ReplacePartitions,
        };
        self.request(|client| {
            let table = client.inner.home().federation().table(table)?;
            let padding = Padding::of(options.pad, options.no_pad)?;
            if let Rows::File(path) = rows {
                let name = client.schema().tables[table].name.clone();
                client.listener.tell(Event::Reading { table: name, path: path.to_owned() });
                let (_, rows) = client.inner.upload_file(table, path, &client.read, mode, padding)?;
                return Ok(rows);
            }
            let data = rows.read(client.schema(), table, client.inner.home().name(), &client.read, &client.listener)?;
            client.inner.upload(table, &data, mode, padding)
        })
    }

    /// Deletes this owner's rows from the table at all parties. Gives their number, with dummies.
    pub fn withdraw(&mut self, table: &str) -> Result<usize> {
        self.request(|client| client.inner.withdraw(table))
    }

    /// Deletes this owner's partitions of the table whose values meet a condition in SQL, such as
    /// `day < DATE '2026-01-01'`. Gives the number of their rows, with dummies.
    pub fn withdraw_where(&mut self, table: &str, condition: &str) -> Result<usize> {
        self.request(|client| client.inner.withdraw_where(table, condition))
    }

    /// Has the parties settle any interrupted change, and compare their tables.
    pub fn status(&mut self) -> Status {
        self.canceller.reset();
        let status = self.inner.status(false);
        let party = |party: federation::PartyStatus| PartyStatus { name: party.name, is_reachable: party.is_reachable };
        let upload = |info: federation::UploadInfo| Upload {
            table: info.table,
            owner: info.owner,
            rows: info.rows,
            is_padded: info.padded,
            is_live: info.live,
            time: SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(info.time)).unwrap_or(SystemTime::UNIX_EPOCH),
        };
        Status {
            parties: status.parties.into_iter().map(party).collect(),
            uploads: status.uploads.into_iter().map(upload).collect(),
            warnings: status.warnings,
            failure: status.failure.map(|error| self.canceller.cause(error)),
        }
    }

    /// Gives this workspace's own crates the requests that the stable API does not have.
    #[doc(hidden)]
    pub fn inner(&self) -> &federation::Client {
        self.canceller.reset();
        &self.inner
    }

    fn schema(&self) -> &Schema {
        self.inner.home().federation().schema()
    }

    fn request<T>(&mut self, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
        self.canceller.reset();
        work(self).map_err(|error| self.canceller.cause(error))
    }
}

impl Sealed for Client {}

impl Session for Client {
    fn stream(&mut self, sql: &str, parameters: &[Value], take: &mut dyn FnMut(Answer) -> Result<()>) -> Result<()> {
        let sql = filled(sql, parameters)?;
        self.request(|client| client.inner.run_script(&sql, Goal::Answers, take))
    }

    fn explain_with(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Explanation>> {
        let sql = filled(sql, parameters)?;
        explanations(|take| self.request(|client| client.inner.run_script(&sql, Goal::Plans, take)))
    }

    fn describe(&self, sql: &str, types: &[Option<SqlType>]) -> Result<Vec<Description>> {
        describe::statements(self.schema(), &Default::default(), sql, types)
    }

    fn tables(&self) -> Vec<Table> {
        describe::tables(self.schema())
    }

    fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    fn set_listener(&mut self, listener: Box<dyn FnMut(Event) + Send>) {
        self.listener.set(listener);
    }

    fn read_in_batches(&mut self, in_batches: bool) {
        self.inner.in_batches = in_batches;
    }
}
