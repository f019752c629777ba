//! Which caller makes room when too many have yet to prove who they are.

use std::collections::HashMap;
use std::net::IpAddr;

/// Takes the callers' addresses, oldest first, and gives the place of the oldest from the busiest address. So a stranger
/// who opens many connections displaces only those.
pub fn caller_to_displace(addresses: &[IpAddr]) -> usize {
    let mut counts: HashMap<IpAddr, usize> = HashMap::new();
    for &address in addresses {
        *counts.entry(address).or_default() += 1;
    }
    // Of several equal maxima, `max_by_key` returns the last.
    (0..addresses.len()).rev().max_by_key(|&place| counts[&addresses[place]]).unwrap_or(0)
}
