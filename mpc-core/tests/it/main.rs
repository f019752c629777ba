//! Each operation against plain arithmetic and against its cost model, under every scheme.

mod arithmetic;
mod blocks;
mod dealer;
mod forks;
mod harness;
mod inputs;
mod local;
mod permutations;
mod schemes;
mod sorts;
mod transcript;
