//! The inclusive prefix scan, which adders and the circuits on text share.

/// Returns each item combined with all the items before it. `combine` must be associative.
///
/// A `shallow` scan is Sklansky's parallel-prefix network, which has logarithmic depth and more gates.
pub(crate) fn prefix_scan<T>(mut items: Vec<T>, shallow: bool, combine: impl Fn(&T, &T) -> T) -> Vec<T> {
    if !shallow {
        for index in 1..items.len() {
            items[index] = combine(&items[index - 1], &items[index]);
        }
        return items;
    }
    for level in 0..orq_cost::bits_for(items.len()) {
        // Each item in the upper half of a block takes in the last item of the lower half.
        let half = 1 << level;
        for index in (0..items.len()).filter(|index| index & half != 0) {
            let last_of_lower_half = (index & !(half - 1)) - 1;
            items[index] = combine(&items[last_of_lower_half], &items[index]);
        }
    }
    items
}
