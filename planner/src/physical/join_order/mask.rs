//! Sets of tables, or of equivalence classes, as bit masks.

pub type Mask = u64;

pub fn mask_of(indices: impl IntoIterator<Item = usize>) -> Mask {
    indices.into_iter().fold(0, |mask, index| mask | 1 << index)
}

pub fn members(mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

/// The member of a set that has just one.
pub fn only_member(mask: Mask) -> Option<usize> {
    mask.is_power_of_two().then_some(mask.trailing_zeros() as usize)
}

/// The subsets of `mask` other than itself and the empty one.
pub fn proper_subsets(mask: Mask) -> impl Iterator<Item = Mask> {
    std::iter::successors(Some(mask), move |subset| Some(subset.wrapping_sub(1) & mask))
        .skip(1)
        .take_while(|&subset| subset != 0)
}

pub fn is_subset(subset: Mask, of: Mask) -> bool {
    subset & !of == 0
}

pub fn overlap(a: Mask, b: Mask) -> bool {
    a & b != 0
}
