//! The benchmark commands: `tpch`, `workloads` and `federated`.

mod ablation;
mod benchmark;
pub mod federated;
mod report;
mod suite;
pub mod tpch;
pub mod workloads;
