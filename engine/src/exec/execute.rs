//! One party's run of a plan, up to what becomes of its outputs.

use std::thread;

use orq_error::Result;
use orq_mpc::{Bits, Protocol, Reason};
use orq_planner::{Ending, Plan};

use super::run::{Run, Watcher, internal, watched};
use super::store::Store;
use super::values::Value;
use super::views::keep_views;
use super::{blocks, whole};

#[derive(Debug, Default)]
pub struct Execution {
    /// Each batch has the bytes that this party sent and the seconds that it took.
    pub batches: Vec<(u64, f64)>,
    /// A check of keys says whether each key repeats.
    pub verdicts: Vec<bool>,
    /// This is the party's share of the result, if the plan has one.
    pub share: Vec<u8>,
}

/// Runs the plan to its ending.
pub fn execute(
    plan: &Plan,
    protocol: &mut dyn Protocol,
    store: &dyn Store,
    watcher: &dyn Watcher,
) -> Result<Execution> {
    with_outputs(plan, protocol, store, watcher, |protocol, outputs, batches| {
        let mut verdicts = Vec::new();
        let mut share = Vec::new();
        match plan.program.ending {
            Ending::Deliver => share = protocol.result_share(outputs),
            Ending::Verdict => {
                let mut opened = protocol.open(Reason::Verdict, outputs, &[])?.planes.into_iter();
                for (bit, _) in &plan.delivery.planes {
                    let next_opened = || opened.next().is_some_and(|(_, words)| words[0] & 1 == 1);
                    verdicts.push(bit.as_constant().unwrap_or_else(next_opened));
                }
            }
            Ending::Store => {}
        }
        Ok(Execution { batches, verdicts, share })
    })
}

/// Runs the plan for a later stage. Gives this party's shares of the planes of its delivery, and sends none.
pub fn evaluate(
    plan: &Plan,
    protocol: &mut dyn Protocol,
    store: &dyn Store,
    watcher: &dyn Watcher,
) -> Result<Vec<Bits>> {
    with_outputs(plan, protocol, store, watcher, |protocol, outputs, _| {
        let mut outputs = outputs.iter();
        let mut planes = Vec::new();
        for &(bit, rows) in &plan.delivery.planes {
            planes.push(match bit.as_constant() {
                Some(value) => Bits::constant(protocol.layout(), rows, value),
                None => Bits::clone(outputs.next().ok_or_else(internal)?),
            });
        }
        Ok(planes)
    })
}

/// Follows the plan, and hands `end` its outputs and each batch's figures.
fn with_outputs<T>(
    plan: &Plan,
    protocol: &mut dyn Protocol,
    store: &dyn Store,
    watcher: &dyn Watcher,
    end: impl FnOnce(&mut dyn Protocol, &[&Bits], Vec<(u64, f64)>) -> Result<T>,
) -> Result<T> {
    let program = &plan.program;
    thread::scope(|scope| {
        watched(watcher, || {
            let mut run = Run::new(program, protocol.layout(), store, watcher);
            let mut outputs = match &program.blocks {
                Some(_) if program.is_spread() => {
                    let outcome = store.follow_at_sites(program, protocol)?;
                    protocol.session_mut().count_elsewhere(outcome.counters);
                    run.batches = outcome.batches;
                    outcome.outputs.into_iter().map(Value::from).collect()
                }
                Some(plan) => blocks::follow(&mut run, plan, protocol, None)?,
                None => whole::follow(&mut run, protocol, scope)?,
            };
            keep_views(program, store, &mut outputs)?;
            end(protocol, &Vec::from_iter(outputs.iter().map(Value::bits)), run.batches)
        })
    })
}
