//! Puts the parties' shares of a result together.

use orq_error::Result;
use orq_mpc::Scheme;
use orq_planner::Delivery;

/// Gives the words of each delivered plane, from every party's share of a result.
pub fn reconstruct(scheme: Scheme, delivery: &Delivery, shares: &[Vec<u8>]) -> Result<Vec<Vec<u64>>> {
    let rows: Vec<usize> = delivery.secret_planes().map(|(_, rows)| rows).collect();
    let mut secret = scheme.reconstruct(shares, &rows)?.into_iter();
    let mut planes = Vec::new();
    for &(bit, rows) in &delivery.planes {
        planes.push(match bit.as_constant() {
            Some(value) => vec![if value { u64::MAX } else { 0 }; rows.div_ceil(64)],
            None => secret.next().unwrap_or_default(),
        });
    }
    Ok(planes)
}
