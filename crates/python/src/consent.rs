//! Proposals and budgets, in the plain forms that Python gets as dictionaries.

use std::collections::BTreeMap;

use orq_engine::federation::{Account, Proposal};
use pyo3::prelude::*;

#[derive(IntoPyObject)]
pub struct PlainProposal {
    id: String,
    analyst: String,
    sql: String,
    parameters: BTreeMap<String, String>,
    /// Each owner that has ruled has its ruling in words.
    rulings: BTreeMap<String, String>,
    analysts: Vec<String>,
}

impl PlainProposal {
    /// `now` is the parties' time.
    pub fn new(proposal: Proposal, now: u64) -> PlainProposal {
        let rulings = proposal.rulings(now);
        let analysts = proposal.analysts().into_iter().map(String::from).collect();
        let Proposal { id, analyst, sql, parameters, .. } = proposal;
        PlainProposal { id: id.to_string(), analyst, sql, parameters, rulings, analysts }
    }
}

#[derive(IntoPyObject)]
pub struct PlainBudget {
    owner: String,
    budget: Option<f64>,
    spent: f64,
    left: f64,
}

impl From<Account> for PlainBudget {
    fn from(account: Account) -> PlainBudget {
        PlainBudget {
            budget: account.budget.map(|budget| budget.epsilon.to_f64()),
            spent: account.spent.epsilon.to_f64(),
            left: account.left().epsilon.to_f64(),
            owner: account.owner,
        }
    }
}
