//! Suggestions for misspelt names.

/// Longer names are not compared, since the edit distance takes quadratic time.
const LONGEST_NAME: usize = 128;

/// Returns the candidate at the least edit distance from `name`, if any is near. The first of several wins.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let tolerance = (name.chars().count() / 3).max(1);
    let mut best = None;
    let mut best_distance = tolerance + 1;
    for candidate in candidates {
        if candidate.len().max(name.len()) > LONGEST_NAME {
            continue;
        }
        let distance = strsim::osa_distance(&name, &candidate.to_lowercase());
        if distance < best_distance {
            best = Some(candidate);
            best_distance = distance;
        }
    }
    best
}
