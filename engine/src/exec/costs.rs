//! What the planner is told of a protocol.

use orq_circuit::Fingerprint;
use orq_cost::Cost;
use orq_mpc::Scheme;
use orq_planner::{Budget, Context, Costs, Options, PlanMemory, TableSize};

/// Gives what the planner knows of a protocol.
pub fn costs_of(scheme: Scheme) -> Costs {
    let model = scheme.cost_model();
    let mut start = Cost::new(model.senders());
    scheme.charge_start(&mut start);
    Costs { model: model.into(), start, clear: Scheme::Clear.cost_model().into() }
}

/// Calls `plan` with the context of a plan that no analyst wrote, such as a check of constraints.
pub fn with_context<T>(
    scheme: Scheme,
    options: &Options,
    memory: PlanMemory,
    tables: &[TableSize],
    stored: &(dyn Fn(&Fingerprint) -> bool + Sync),
    plan: impl FnOnce(&Context<'_>) -> T,
) -> T {
    let Costs { model, start, .. } = costs_of(scheme);
    let budget = &Budget::default();
    plan(&Context {
        model: &*model,
        start: &start,
        options,
        budget,
        memory,
        tables,
        parts: &[],
        labels: &[],
        earlier_codes: &[],
        parties: &[],
        stored,
    })
}

/// Calls `plan` with the context of a plan that one member runs alone, on tables of these sizes.
pub(super) fn with_clear_context<T>(tables: &[TableSize], plan: impl FnOnce(&Context<'_>) -> T) -> T {
    with_context(Scheme::Clear, &Options::default(), PlanMemory::UNLIMITED, tables, &|_| false, plan)
}
