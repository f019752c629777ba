//! Numbers of up to 256 bits, as 64-bit limbs. No step branches on a value.

use orq_cost::MAX_RING_BITS;

use crate::error::{Result, require};

/// How two shares make a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Xor,
    /// Modulo `2^width`.
    Add,
}

/// Counts the 64-bit words that hold a number of `width` bits: 1, 2 or 4.
pub const fn limbs(width: u32) -> usize {
    (width as usize).div_ceil(64).next_power_of_two()
}

pub(crate) const MAX_LIMBS: usize = limbs(MAX_RING_BITS);

pub(crate) fn check_width(width: u32) -> Result<()> {
    require((1..=MAX_RING_BITS).contains(&width), "a width must be from 1 to 256 bits")
}

/// Calls `$function::<N>` with `N` as the [`limbs`] of `$width`.
macro_rules! with_limbs {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $crate::word::limbs($width) {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            _ => $function::<4>($($argument),*),
        }
    };
}
pub(crate) use with_limbs;

impl Sharing {
    #[inline]
    pub(crate) fn plus<const N: usize>(self, x: [u64; N], y: [u64; N]) -> [u64; N] {
        let mut carry = false;
        std::array::from_fn(|limb| {
            let sum;
            (sum, carry) = x[limb].carrying_add(y[limb], carry);
            if self == Sharing::Xor { x[limb] ^ y[limb] } else { sum }
        })
    }

    #[inline]
    pub(crate) fn minus<const N: usize>(self, x: [u64; N], y: [u64; N]) -> [u64; N] {
        let mut borrow = false;
        std::array::from_fn(|limb| {
            let difference;
            (difference, borrow) = x[limb].borrowing_sub(y[limb], borrow);
            if self == Sharing::Xor { x[limb] ^ y[limb] } else { difference }
        })
    }
}

/// Multiplies `x` by a bit.
#[inline]
pub(crate) fn times_bit<const N: usize>(x: [u64; N], bit: u8) -> [u64; N] {
    x.map(|limb| limb & u64::from(bit).wrapping_neg())
}

#[inline]
pub(crate) fn from_bit<const N: usize>(bit: u8) -> [u64; N] {
    std::array::from_fn(|limb| if limb == 0 { bit.into() } else { 0 })
}

#[inline]
pub(crate) fn shifted<const N: usize>(x: [u64; N], left: u32) -> [u64; N] {
    let whole = if N == 1 { 0 } else { left as usize / 64 };
    let bits = left % 64;
    let below = |limb: usize, by: usize| limb.checked_sub(by).map_or(0, |limb| x[limb]);
    std::array::from_fn(|limb| below(limb, whole) << bits | below(limb, whole + 1) >> 1 >> (63 - bits))
}

/// Returns how many of the low `width` bits lie in each limb.
pub(crate) fn limb_widths<const N: usize>(width: u32) -> [u32; N] {
    std::array::from_fn(|limb| width.saturating_sub(64 * limb as u32).min(64))
}

/// Returns the mask of each limb's part of the low `width` bits.
pub(crate) fn masks<const N: usize>(width: u32) -> [u64; N] {
    limb_widths(width).map(|bits| ((1u128 << bits) - 1) as u64)
}

/// Zeroes the bits past `width` in each number.
pub(crate) fn trim(numbers: &mut [u64], width: u32) {
    let masks = masks::<MAX_LIMBS>(width);
    let last = limbs(width) - 1;
    for (index, limb) in numbers.iter_mut().enumerate() {
        *limb &= masks[index & last];
    }
}

#[inline]
pub(crate) fn bit(words: &[u64], index: usize) -> u8 {
    (words[index / 64] >> (index % 64)) as u8 & 1
}
