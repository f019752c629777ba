//! The two entries: which calls need noise, and the query with that noise.

use std::collections::BTreeSet;

use orq_catalog::SqlError;
use orq_policy::{Delta, PrivacyLoss};

use super::definitions::definitions;
use super::grouping::NoisyGrouping;
use super::mechanism::Mechanism;
use super::proof::{call_numbers, prove};
use super::report::Findings;
use super::terms::Terms;
use crate::context::Noise;
use crate::logical::{Plan, PrivacyStep, Query};

pub struct NoisyQuery {
    pub query: Query,
    pub noise: Noise,
    pub notices: Vec<String>,
}

/// Returns the numbers of the aggregate calls that go across people. The binder must make estimates of just those,
/// since a call within one person keeps its exact formula.
pub fn calls_across_people(mut query: Query, terms: &Terms<'_>) -> Result<BTreeSet<usize>, SqlError> {
    let groupings = prove(&mut query, terms)?;
    Ok(call_numbers(&groupings, &query.names))
}

/// Gives each grouping across people its mechanism. The proof is made again, so nothing rests on the first one.
pub fn add_noise(mut query: Query, terms: &Terms<'_>) -> Result<NoisyQuery, SqlError> {
    let mut groupings = Vec::new();
    for mut grouping in prove(&mut query, terms)? {
        groupings.push(NoisyGrouping::new(&mut grouping, &query.names, terms)?);
    }
    let shares = groupings.iter().map(NoisyGrouping::shares).sum();
    let selections = groupings.iter().filter(|grouping| grouping.domain.is_none()).count();
    let charge = PrivacyLoss { epsilon: terms.epsilon, delta: if selections > 0 { terms.delta() } else { Delta(0) } };
    if selections > 0 && charge.delta == Delta(0) {
        let why = "its groups have no public domain, and no delta is left to choose them with";
        return Err(terms.refusal(why, "list or bound the keys in the WHERE, or in a CHECK"));
    }

    let definitions = definitions(&query.plan);
    let mut mechanism =
        Mechanism { names: &mut query.names, charge, shares, selections, findings: Findings::default() };
    query.plan = std::mem::take(&mut query.plan).rewrite(&mut |plan| match plan {
        Plan::Privacy { input, step: PrivacyStep::Release(release) } => {
            let Plan::Aggregate { input, .. } = *input else {
                unreachable!("the proof puts each release over its grouping")
            };
            mechanism.build(release.number, groupings[release.number].clone(), *input)
        }
        other => other,
    });

    let findings = mechanism.findings;
    let noise = Noise {
        max_rows_per_person: findings.max_rows,
        margins: findings.margins(&query.outputs, &definitions),
        charge,
        owners: terms.payers.keys().map(|owner| owner.to_string()).collect(),
        persons: terms.rules.iter().map(|(table, rule)| (*table, rule.person.clone())).collect(),
        advice: findings.advice(shares, &query.outputs, &query.names),
    };
    let notices = findings.notices(charge, &query.outputs, &query.names, terms);
    Ok(NoisyQuery { query, noise, notices })
}
