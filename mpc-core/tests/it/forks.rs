//! Branches that run side by side.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use orq_cost::{Gate, Operation};
use orq_mpc::{Bits, Error, Product, Protocol, Reason, Scheme};

use crate::harness::*;

/// Multiplies and tosses once, and then in `depth` branches on threads of their own, each with a smaller depth.
fn branch_out(protocol: &mut dyn Protocol, depth: usize) -> Vec<[u8; 32]> {
    let bit = Bits::constant(protocol.layout(), 9, true);
    protocol.multiply(&[Product::And(vec![(&bit, &bit)])]).unwrap();
    let mut seeds = vec![protocol.coin_toss().unwrap()];
    let mut children = protocol.fork(depth);
    std::thread::scope(|scope| {
        let spawn =
            children.iter_mut().enumerate().map(|(depth, child)| scope.spawn(move || branch_out(&mut **child, depth)));
        for thread in Vec::from_iter(spawn) {
            seeds.extend(thread.join().unwrap());
        }
    });
    protocol.join(children);
    seeds
}

fn charge_branches(scheme: Scheme, depth: usize, cost: &mut orq_cost::Cost) {
    scheme.cost_model().charge(&Operation::Gates(vec![Gate::And { rows: 9, terms: 1 }]), cost);
    scheme.cost_model().charge(&Operation::CoinToss, cost);
    let mut branches = vec![cost.branch(); depth];
    for (depth, branch) in branches.iter_mut().enumerate() {
        charge_branches(scheme, depth, branch);
    }
    for branch in &branches {
        cost.merge(branch);
    }
}

#[test]
fn forks_have_fresh_keys_and_are_counted_side_by_side() {
    for scheme in schemes() {
        let rounds = 30;
        let work = |_, protocol: &mut dyn Protocol| Vec::from_iter((0..rounds).flat_map(|_| branch_out(protocol, 3)));
        let (seeds, counters) = run_counted(scheme, work);
        assert_eq!(HashSet::<_>::from_iter(agreed(seeds)).len(), rounds * 8);
        let mut cost = price(scheme, &[]);
        for _ in 0..rounds {
            charge_branches(scheme, 3, &mut cost);
        }
        assert_eq!(counters, predicted(&cost));
    }
}

#[test]
fn a_fork_without_a_lane_fails_cleanly() {
    run(Scheme::Rep3, |_, protocol| {
        let mut deepest = protocol.fork(2).remove(0);
        for _ in 1..20 {
            deepest = deepest.fork(2).remove(1);
        }
        assert!(deepest.coin_toss().is_ok());
        assert!(matches!(deepest.fork(2)[0].coin_toss(), Err(Error::Misuse(_))));
    });
}

#[test]
fn forks_report_to_the_observer() {
    run(Scheme::Rep3, |_, protocol| {
        let reasons = Arc::new(Mutex::new(Vec::new()));
        let log = reasons.clone();
        protocol.observe(Arc::new(move |reason, _| log.lock().unwrap().push(reason)));
        branch_out(protocol, 2);
        assert_eq!(*reasons.lock().unwrap(), [Reason::Masked; 4]);
    });
}
