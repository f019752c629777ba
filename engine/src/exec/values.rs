//! A party's shares of the nodes of a running plan.
//!
//! The planner guarantees each node's kind, so a value of another kind is a fault in this program and panics.

use std::sync::Arc;

use orq_mpc::{Bits, Numbers, Permutation, SecretSeed};

#[derive(Clone, Debug, Default)]
pub enum Value {
    /// Not yet computed, or freed.
    #[default]
    Absent,
    Bits(Arc<Bits>),
    Numbers(Numbers),
    Permutation(Arc<Permutation>),
    Seed(Arc<[u8; 32]>),
    SecretSeed(Arc<SecretSeed>),
    /// The planes go by group and bit.
    Planes(Arc<Vec<Vec<Arc<Bits>>>>),
}

impl From<Bits> for Value {
    fn from(bits: Bits) -> Value {
        Value::Bits(Arc::new(bits))
    }
}

impl From<Numbers> for Value {
    fn from(numbers: Numbers) -> Value {
        Value::Numbers(numbers)
    }
}

impl From<Vec<Vec<Bits>>> for Value {
    fn from(groups: Vec<Vec<Bits>>) -> Value {
        Value::Planes(Arc::new(groups.into_iter().map(|group| group.into_iter().map(Arc::new).collect()).collect()))
    }
}

impl Value {
    pub fn bits(&self) -> &Bits {
        let Value::Bits(bits) = self else { unreachable!("the node is not a plane") };
        bits
    }

    pub fn into_bits(self) -> Bits {
        let Value::Bits(bits) = self else { unreachable!("the node is not a plane") };
        Arc::unwrap_or_clone(bits)
    }

    /// The numbers in a ring that is no wider than their own.
    pub fn numbers(&self, width: u32) -> Numbers {
        let Value::Numbers(numbers) = self else { unreachable!("the node is not a number") };
        numbers.narrow(width)
    }

    pub fn order(&self) -> &Permutation {
        let Value::Permutation(order) = self else { unreachable!("the node is not an order") };
        order
    }

    pub fn seed(&self) -> &[u8; 32] {
        let Value::Seed(seed) = self else { unreachable!("the node is not a seed") };
        seed
    }

    pub fn secret_seed(&self) -> &SecretSeed {
        let Value::SecretSeed(seed) = self else { unreachable!("the node is not a secret seed") };
        seed
    }

    pub fn pick(&self, group: u32, bit: u32) -> Value {
        let Value::Planes(groups) = self else { unreachable!("the node has no planes") };
        Value::Bits(groups[group as usize][bit as usize].clone())
    }
}
