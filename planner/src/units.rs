//! Prints figures with three significant digits.

/// Writes a figure in the largest unit that it reaches. Each of the `units` is a thousand times the one before.
fn scaled(value: f64, units: &[&str]) -> String {
    let steps = (0..units.len() - 1).take_while(|&step| value >= 999.5 * 1e3f64.powi(step as i32)).count();
    let shown = value / 1e3f64.powi(steps as i32);
    let decimals = if steps == 0 || shown >= 99.95 { 0 } else { 1 + usize::from(shown < 9.995) };
    format!("{shown:.decimals$}{}", units[steps])
}

pub fn count(value: f64) -> String {
    scaled(value, &["", "k", "M", "G", "T"])
}

pub fn bytes(value: f64) -> String {
    scaled(value, &[" B", " kB", " MB", " GB", " TB"])
}

pub fn seconds(value: f64) -> String {
    scaled(value * 1e6, &[" µs", " ms", " s"])
}

pub fn percent(part: f64) -> String {
    format!("{:.0}%", 100.0 * part)
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_keep_three_digits() {
        let shown = [0.0, 999.0, 999.6, 12_340.0, 99_960.0, 4.2e9].map(super::bytes);
        assert_eq!(shown, ["0 B", "999 B", "1.00 kB", "12.3 kB", "100 kB", "4.20 GB"]);
    }
}
