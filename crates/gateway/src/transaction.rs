//! Nothing is written, so a transaction holds only settings. Drivers rely on its states all the same.

use pgwire::messages::response::TransactionStatus;

use crate::fault::{Fault, Result};
use crate::settings::Settings;

pub struct Transaction {
    first: Settings,
    now: Layers,
    /// What a rollback restores: first for the transaction, then for each savepoint.
    saved: Vec<(String, Layers)>,
    has_failed: bool,
}

#[derive(Clone)]
struct Layers {
    current: Settings,
    /// Without `SET LOCAL`.
    lasting: Settings,
}

impl Transaction {
    pub fn new(first: Settings) -> Transaction {
        let now = Layers { current: first.clone(), lasting: first.clone() };
        Transaction { first, now, saved: Vec::new(), has_failed: false }
    }

    pub fn settings(&self) -> &Settings {
        &self.now.current
    }

    pub fn status(&self) -> TransactionStatus {
        match (self.is_open(), self.has_failed) {
            (false, _) => TransactionStatus::Idle,
            (true, false) => TransactionStatus::Transaction,
            (true, true) => TransactionStatus::Error,
        }
    }

    pub fn is_open(&self) -> bool {
        !self.saved.is_empty()
    }

    pub fn fail(&mut self) {
        self.has_failed = self.is_open();
    }

    pub fn check(&self) -> Result {
        match self.has_failed {
            true => {
                Err(Fault::new("25P02", "the transaction has failed, and ignores statements").hint("ROLLBACK ends it"))
            }
            false => Ok(()),
        }
    }

    /// `None` restores the first value.
    pub fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result {
        let Layers { current, lasting } = &mut self.now;
        // Outside a transaction, a local setting ends at once.
        let reach = if is_local { self.saved.len().min(1) } else { 2 };
        for settings in [current, lasting].into_iter().take(reach) {
            match value {
                Some(value) => settings.set(name, value)?,
                None => settings.restore(name, &self.first),
            }
        }
        Ok(())
    }

    pub fn reset_all(&mut self) {
        self.now = Layers { current: self.first.clone(), lasting: self.first.clone() };
    }

    pub fn begin(&mut self) {
        if !self.is_open() {
            self.saved.push((String::new(), self.now.clone()));
        }
    }

    /// Whether it was committed.
    pub fn end(&mut self, commits: bool) -> bool {
        let commits = !std::mem::take(&mut self.has_failed) && commits;
        if let Some((_, before)) = self.saved.drain(..).next().filter(|_| !commits) {
            self.now = before;
        }
        self.now.current = self.now.lasting.clone();
        commits
    }

    pub fn save(&mut self, name: &str) -> Result {
        if !self.is_open() {
            return Err(Fault::new("25P01", "a savepoint needs a transaction"));
        }
        self.saved.push((name.to_owned(), self.now.clone()));
        Ok(())
    }

    pub fn release(&mut self, name: &str) -> Result {
        self.find(name).map(|place| self.saved.truncate(place))
    }

    pub fn roll_back_to(&mut self, name: &str) -> Result {
        let place = self.find(name)?;
        self.saved.truncate(place + 1);
        self.now = self.saved[place].1.clone();
        self.has_failed = false;
        Ok(())
    }

    fn find(&self, name: &str) -> Result<usize> {
        let place = self.saved.iter().rposition(|(saved, _)| saved == name).filter(|place| *place > 0);
        place.ok_or_else(|| Fault::missing("3B001", "savepoint", name))
    }
}
