//! The machine words that hold ring elements.

use bytemuck::Pod;
use ethnum::U256;

/// An integer modulo `2^BITS`. No step branches on its value.
pub(crate) trait Word: Pod + Send + Sync {
    const BITS: u32 = size_of::<Self>() as u32 * 8;
    const LIMBS: usize = size_of::<Self>().div_ceil(8);

    /// Makes the word whose 64-bit limbs, lowest first, are `limb(0)`, `limb(1)`, ...
    fn from_limbs(limb: impl FnMut(usize) -> u64) -> Self;
    /// Returns one limb, or zero past the last.
    fn limb(self, index: usize) -> u64;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn shifted(self, left: u32) -> Self;

    #[inline]
    fn from_u64(value: u64) -> Self {
        Self::from_limbs(|index| if index == 0 { value } else { 0 })
    }

    #[inline]
    fn cast<W: Word>(self) -> W {
        W::from_limbs(|index| self.limb(index))
    }

    #[inline]
    fn xor(self, other: Self) -> Self {
        Self::from_limbs(|index| self.limb(index) ^ other.limb(index))
    }

    /// Returns the word if `bit` is 1, and zero if it is 0.
    #[inline]
    fn times_bit(self, bit: u64) -> Self {
        Self::from_limbs(|index| self.limb(index) & bit.wrapping_neg())
    }

    /// Returns the word's negative if `bit` is 1, and the word if it is 0.
    #[inline]
    fn negated_if(self, bit: u64) -> Self {
        Self::from_limbs(|index| self.limb(index) ^ bit.wrapping_neg()).plus(Self::from_u64(bit))
    }

    fn from_wide(value: U256) -> Self {
        bytemuck::cast::<_, [u64; 4]>(value.0).cast()
    }

    fn to_wide(self) -> U256 {
        U256(bytemuck::cast(self.cast::<[u64; 4]>()))
    }
}

/// Implements [`Word`] through an integer type of the same size. Wide words are arrays, so that 8-byte alignment does.
macro_rules! word {
    ($word:ty, $into:expr, $from:expr, |$source:ident| $from_limbs:expr, |$value:ident| $limbs:expr) => {
        impl Word for $word {
            #[inline]
            fn from_limbs(mut $source: impl FnMut(usize) -> u64) -> Self {
                $from_limbs
            }
            #[inline]
            fn limb(self, index: usize) -> u64 {
                let $value = self;
                $limbs.get(index).copied().unwrap_or(0)
            }
            #[inline]
            fn plus(self, other: Self) -> Self {
                $from($into(self).wrapping_add($into(other)))
            }
            #[inline]
            fn minus(self, other: Self) -> Self {
                $from($into(self).wrapping_sub($into(other)))
            }
            #[inline]
            fn times(self, other: Self) -> Self {
                $from($into(self).wrapping_mul($into(other)))
            }
            #[inline]
            fn shifted(self, left: u32) -> Self {
                $from($into(self).wrapping_shl(left))
            }
        }
    };
}

word!(u32, u32::from, u32::from, |limb| limb(0) as u32, |value| [u64::from(value)]);
word!(u64, u64::from, u64::from, |limb| limb(0), |value| [value]);
word!([u64; 2], bytemuck::cast::<_, u128>, bytemuck::cast, |limb| [limb(0), limb(1)], |value| value);
word!(
    [u64; 4],
    |limbs: [u64; 4]| U256(bytemuck::cast(limbs)),
    |wide: U256| bytemuck::cast(wide.0),
    |limb| [limb(0), limb(1), limb(2), limb(3)],
    |value| value
);

/// Returns the size of the word that holds `width` bits.
pub(crate) fn word_bytes(width: u32) -> usize {
    (width as usize).next_power_of_two().max(32) / 8
}

/// Evaluates `$body` with `$word` as the narrowest [`Word`] of at least `$width` bits.
macro_rules! with_word {
    ($width:expr, $word:ident => $body:expr) => {
        match $width {
            0..=32 => {
                type $word = u32;
                $body
            }
            33..=64 => {
                type $word = u64;
                $body
            }
            65..=128 => {
                type $word = [u64; 2];
                $body
            }
            _ => {
                type $word = [u64; 4];
                $body
            }
        }
    };
}
pub(crate) use with_word;

#[inline]
pub(crate) fn sum<W: Word>(values: impl Iterator<Item = W>) -> W {
    values.fold(W::zeroed(), W::plus)
}

/// Replaces each element by `combine` of all up to it.
#[inline]
pub(crate) fn prefix_sum<W: Word>(values: &mut [W], combine: impl Fn(W, W) -> W) {
    let mut running = W::zeroed();
    for value in values {
        running = combine(running, *value);
        *value = running;
    }
}

/// Replaces each element by `combine` of it and its counterpart.
#[inline]
pub(crate) fn merge<W: Word>(values: &mut [W], others: &[W], combine: impl Fn(W, W) -> W) {
    for (value, &other) in values.iter_mut().zip(others) {
        *value = combine(*value, other);
    }
}
