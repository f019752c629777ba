//! The plan as a tree for a terminal.

use super::explanation::Explanation;
use super::labels;
use super::summary::{SummaryLine, summary};
use crate::units;

const PREDICTED_HEADINGS: [&str; 7] = ["rows", "bits", "ANDs", "mults", "bytes", "rounds", "share"];
const MEASURED_HEADINGS: [&str; 2] = ["measured", "time"];

/// A line has columns of figures, and then its part of the tree.
struct Line {
    cells: Vec<String>,
    tree: String,
}

/// An operator that is still to be printed.
struct Pending {
    operator: usize,
    /// What stands before its title.
    branch: String,
    /// What stands before the lines below it.
    rails: String,
}

impl Explanation {
    /// A tree with each operator's figures, then the totals, rules and advice.
    pub fn text(&self) -> String {
        let mut headings = PREDICTED_HEADINGS.map(str::to_owned).to_vec();
        if self.measured.is_some() {
            headings.extend(MEASURED_HEADINGS.map(str::to_owned));
        }
        let mut widths = vec![0; headings.len()];
        let mut lines = vec![Line { cells: headings, tree: "operator".to_owned() }];
        lines.extend(self.tree_lines());
        for line in &lines {
            for (width, cell) in widths.iter_mut().zip(&line.cells) {
                *width = cell.chars().count().max(*width);
            }
        }
        let mut out = String::new();
        for line in &lines {
            for (column, width) in widths.iter().enumerate() {
                out += &format!("{:>width$}  ", line.cells.get(column).map_or("", String::as_str));
            }
            out += line.tree.trim_end();
            out.push('\n');
        }
        out.push('\n');
        for SummaryLine { label, text } in summary(self) {
            out += &format!("{label:<10} {text}\n");
        }
        out
    }

    /// The operators from the root down. This takes no recursion, since a plan may be deep.
    fn tree_lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut stack = vec![Pending { operator: self.plan.root(), branch: String::new(), rails: String::new() }];
        while let Some(Pending { operator: place, branch, rails }) = stack.pop() {
            let operator = &self.plan.operators[place];
            let tree = format!("{branch}{} {}", labels::title(operator), labels::detail(&operator.kind));
            lines.push(Line { cells: self.cells(place), tree });
            let methods = labels::methods(operator);
            if !methods.is_empty() {
                let rail = if operator.inputs.is_empty() { " " } else { "│" };
                lines.push(Line { cells: Vec::new(), tree: format!("{rails}{rail}   [{}]", methods.join("; ")) });
            }
            for (from_the_end, &input) in operator.inputs.iter().rev().enumerate() {
                let is_last = from_the_end == 0;
                let branch = format!("{rails}{}", if is_last { "└ " } else { "├ " });
                let rails = format!("{rails}{}", if is_last { "  " } else { "│ " });
                stack.push(Pending { operator: input, branch, rails });
            }
        }
        lines
    }

    fn cells(&self, place: usize) -> Vec<String> {
        let operator = &self.plan.operators[place];
        let figures = self.figures(place);
        let predicted = figures.predicted;
        let unless_zero = |value: f64, show: fn(f64) -> String| if value > 0.0 { show(value) } else { String::new() };
        let mut cells = vec![
            operator.rows.to_string(),
            operator.width.to_string(),
            unless_zero(predicted.and_gates, units::count),
            unless_zero(predicted.multiplications, units::count),
            unless_zero(predicted.bytes, units::bytes),
            unless_zero(predicted.rounds as f64, |rounds| rounds.to_string()),
            unless_zero(self.share(place), units::percent),
        ];
        if let Some(run) = figures.measured {
            cells.push(unless_zero(run.bytes, units::bytes));
            cells.push(unless_zero(run.seconds, units::seconds));
        }
        cells
    }
}
