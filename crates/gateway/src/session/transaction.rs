//! Transactions and savepoints. Nothing is ever written, so they hold only settings, but drivers rely on their states.

use pgwire::messages::response::TransactionStatus;

use crate::error::{PgError, Result};
use crate::settings::Settings;
use crate::sqlstate;

pub struct Transaction {
    /// The settings that the connection began with.
    initial: Settings,
    settings: LayeredSettings,
    /// What a rollback restores. The first entry stands for the transaction itself, and has no name.
    savepoints: Vec<Savepoint>,
    has_failed: bool,
}

#[derive(Clone)]
struct LayeredSettings {
    current: Settings,
    /// The settings without `SET LOCAL`, which are those that outlast the transaction.
    lasting: Settings,
}

impl LayeredSettings {
    fn new(settings: &Settings) -> LayeredSettings {
        LayeredSettings { current: settings.clone(), lasting: settings.clone() }
    }
}

struct Savepoint {
    name: String,
    settings: LayeredSettings,
}

impl Transaction {
    pub fn new(initial: Settings) -> Transaction {
        let settings = LayeredSettings::new(&initial);
        Transaction { initial, settings, savepoints: Vec::new(), has_failed: false }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings.current
    }

    pub fn status(&self) -> TransactionStatus {
        if !self.is_open() {
            TransactionStatus::Idle
        } else if self.has_failed {
            TransactionStatus::Error
        } else {
            TransactionStatus::Transaction
        }
    }

    pub fn is_open(&self) -> bool {
        !self.savepoints.is_empty()
    }

    /// Marks the transaction as failed, if one is open.
    pub fn fail(&mut self) {
        self.has_failed = self.is_open();
    }

    pub fn check_not_failed(&self) -> Result {
        if self.has_failed {
            let message = "the transaction has failed, and ignores statements";
            return Err(PgError::new(sqlstate::IN_FAILED_SQL_TRANSACTION, message).hint("ROLLBACK ends it"));
        }
        Ok(())
    }

    /// Changes a setting. `None` restores its initial value.
    pub fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result {
        // Outside a transaction, a local setting ends at once.
        if is_local && !self.is_open() {
            return Ok(());
        }
        let apply = |settings: &mut Settings| -> Result {
            match value {
                Some(value) => settings.set(name, value)?,
                None => settings.restore(name, &self.initial),
            }
            Ok(())
        };
        apply(&mut self.settings.current)?;
        if !is_local {
            apply(&mut self.settings.lasting)?;
        }
        Ok(())
    }

    pub fn reset_all(&mut self) {
        self.settings = LayeredSettings::new(&self.initial);
    }

    pub fn begin(&mut self) {
        if !self.is_open() {
            self.savepoints.push(Savepoint { name: String::new(), settings: self.settings.clone() });
        }
    }

    /// Ends the transaction, and returns whether it was committed. One that has failed is always rolled back.
    pub fn end(&mut self, wants_commit: bool) -> bool {
        let is_committed = wants_commit && !self.has_failed;
        if !is_committed && let Some(start) = self.savepoints.first() {
            self.settings = start.settings.clone();
        }
        self.settings.current = self.settings.lasting.clone();
        self.savepoints.clear();
        self.has_failed = false;
        is_committed
    }

    pub fn save(&mut self, name: &str) -> Result {
        if !self.is_open() {
            return Err(PgError::new(sqlstate::NO_ACTIVE_SQL_TRANSACTION, "a savepoint needs a transaction"));
        }
        self.savepoints.push(Savepoint { name: name.to_owned(), settings: self.settings.clone() });
        Ok(())
    }

    pub fn release(&mut self, name: &str) -> Result {
        let index = self.find(name)?;
        self.savepoints.truncate(index);
        Ok(())
    }

    pub fn roll_back_to(&mut self, name: &str) -> Result {
        let index = self.find(name)?;
        self.savepoints.truncate(index + 1);
        self.settings = self.savepoints[index].settings.clone();
        self.has_failed = false;
        Ok(())
    }

    fn find(&self, name: &str) -> Result<usize> {
        match self.savepoints.iter().rposition(|savepoint| savepoint.name == name) {
            Some(index) if index > 0 => Ok(index),
            _ => Err(PgError::missing(sqlstate::INVALID_SAVEPOINT_SPECIFICATION, "savepoint", name)),
        }
    }
}
