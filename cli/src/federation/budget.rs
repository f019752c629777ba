//! `budget`: shows what noisy queries have spent of each owner's privacy budget.

use clap::Args;
use orq_engine::federation::Account;
use serde_json::{Value, json};

use super::home::HomeArgs;
use super::report::ReportFormat;
use crate::failure::Result;
use crate::output::{listing, print, tell};

#[derive(Args)]
pub struct BudgetArgs {
    #[command(flatten)]
    home: HomeArgs,
    /// How it is printed
    #[arg(long, value_enum, default_value = "table")]
    format: ReportFormat,
}

pub fn main(args: BudgetArgs) -> Result {
    let accounts = args.home.client()?.accounts()?;
    if args.format == ReportFormat::Json {
        return print(&format!("{}\n", Value::from_iter(accounts.iter().map(as_json))));
    }
    if accounts.is_empty() {
        tell("no owner has a budget: a policy sets one with [[noise]]");
        return Ok(());
    }
    let mut rows = Vec::new();
    for account in &accounts {
        let Account { owner, budget, spent } = account;
        let left = account.left();
        rows.push([
            owner.clone(),
            budget.map_or("none".to_owned(), |budget| budget.epsilon.to_string()),
            spent.epsilon.to_string(),
            left.epsilon.to_string(),
            spent.delta.to_string(),
            left.delta.to_string(),
        ]);
    }
    print(&listing(["owner", "budget", "spent", "left", "delta spent", "delta left"], rows))
}

fn as_json(account: &Account) -> Value {
    let left = account.left();
    json!({
        "owner": account.owner,
        "budget": account.budget.map(|budget| budget.epsilon.to_f64()),
        "spent": account.spent.epsilon.to_f64(),
        "left": left.epsilon.to_f64(),
        "delta_spent": account.spent.delta.to_f64(),
        "delta_left": left.delta.to_f64(),
    })
}
