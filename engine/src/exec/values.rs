//! A party's shares of the nodes of a running plan.
//!
//! The planner guarantees each node's kind, so a value of another kind is a fault in this program and panics.

use std::sync::Arc;

use orq_mpc::blocks::{NoticeReader, NoticeWriter, Portable};
use orq_mpc::{Bits, Numbers, Permutation, Result, SecretSeed};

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

/// Only sums and public seeds go from one worker to another as values.
impl Portable for Value {
    fn pack(self, notice: &mut NoticeWriter) {
        match self {
            Value::Numbers(numbers) => notice.put((0u64, numbers)),
            Value::Seed(seed) => {
                notice.put(1u64);
                notice.put_vector(&seed.to_vec());
            }
            bits => notice.put((2u64, bits.into_bits())),
        }
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Value> {
        Ok(match notice.take::<u64>()? {
            0 => Value::Numbers(notice.take()?),
            1 => {
                let seed = notice.take_vector::<Vec<u8>>()?.try_into();
                Value::Seed(Arc::new(seed.map_err(|_| orq_mpc::Error::Malformed("seed"))?))
            }
            _ => notice.take::<Bits>()?.into(),
        })
    }
}
