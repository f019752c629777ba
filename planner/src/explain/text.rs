//! The plan as a tree for a terminal.

use super::{Explanation, Operator, units};

const HEADINGS: [&str; 9] = ["rows", "bits", "ANDs", "mults", "bytes", "rounds", "share", "measured", "time"];

impl Explanation {
    /// A tree with each operator's figures, then the totals, rules and advice.
    pub fn text(&self) -> String {
        let mut rows = vec![(HEADINGS.map(str::to_owned).to_vec(), "operator".to_owned())];
        for (operator, path) in self.outline() {
            let rail = |&last: &bool| if last { "  " } else { "│ " };
            let rails: String = path.iter().map(rail).collect();
            let branch = match path.split_last() {
                Some((&last, above)) => above.iter().map(rail).collect::<String>() + if last { "└ " } else { "├ " },
                None => String::new(),
            };
            rows.push((self.cells(operator), format!("{branch}{} {}", operator.title(), operator.detail)));
            if !operator.methods.is_empty() {
                let own = if operator.inputs.is_empty() { " " } else { "│" };
                rows.push((Vec::new(), format!("{rails}{own}   [{}]", operator.methods.join("; "))));
            }
        }
        let columns = HEADINGS.len() - if self.measured.is_some() { 0 } else { 2 };
        let width = |at: usize| rows.iter().filter_map(|(cells, _)| cells.get(at)).map(|it| it.chars().count()).max();
        let widths: Vec<usize> = (0..columns).map(|at| width(at).unwrap_or(0)).collect();
        let mut out = String::new();
        for (cells, tree) in &rows {
            for (at, width) in widths.iter().enumerate() {
                out += &format!("{:>width$}  ", cells.get(at).map_or("", String::as_str));
            }
            out += tree.trim_end();
            out.push('\n');
        }
        out.push('\n');
        for (label, text) in self.summary().iter() {
            out += &format!("{label:<10} {text}\n");
        }
        out
    }

    fn cells(&self, operator: &Operator) -> Vec<String> {
        let own = operator.predicted;
        let unless_zero = |value: f64, show: fn(f64) -> String| if value > 0.0 { show(value) } else { String::new() };
        let mut cells = vec![
            operator.rows.to_string(),
            operator.width.to_string(),
            unless_zero(own.and_gates, units::count),
            unless_zero(own.multiplications, units::count),
            unless_zero(own.bytes, units::bytes),
            unless_zero(own.rounds as f64, |rounds| rounds.to_string()),
            unless_zero(self.share(operator), units::percent),
        ];
        let measured = operator.measured.iter();
        cells.extend(
            measured.flat_map(|it| [unless_zero(it.bytes, units::bytes), unless_zero(it.seconds, units::seconds)]),
        );
        cells
    }
}
