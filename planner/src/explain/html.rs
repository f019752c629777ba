//! The plan drawn on one page that needs no other file and runs no script.

use orq_catalog::with_deep_stack;

use super::explanation::Explanation;
use super::labels;
use super::summary::{SummaryLine, summary};
use crate::units;

/// An operator with this part of the bytes stands out.
const COSTLY: f64 = 0.15;

impl Explanation {
    /// A self-contained page with the plan drawn, and its costly operators standing out.
    pub fn html(&self) -> String {
        Explanation::page(std::slice::from_ref(self))
    }

    /// One page for several plans.
    #[doc(hidden)]
    pub fn page(plans: &[Explanation]) -> String {
        let mut out = String::from("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">");
        out += "<meta name=\"viewport\" content=\"width=device-width\"><title>Query plan</title>\n<style>\n";
        out += include_str!("page.css");
        out += "</style></head><body>\n";
        for explanation in plans {
            out += "<h1>Query plan</h1>\n<dl>\n";
            for SummaryLine { label, text } in summary(explanation) {
                out += &format!("<dt>{label}</dt><dd>{}</dd>\n", escaped(&text));
            }
            out += "</dl>\n<div class=\"plan\"><ul>";
            with_deep_stack(|| explanation.draw(explanation.plan.root(), &mut out));
            out += "</ul></div>\n";
        }
        out + "</body></html>\n"
    }

    fn draw(&self, place: usize, out: &mut String) {
        let operator = &self.plan.operators[place];
        let figures = self.figures(place);
        let predicted = figures.predicted;
        let share = self.share(place);
        let class = if share >= COSTLY { "node costly" } else { "node" };
        let percent = units::percent(share);
        let title = escaped(&labels::title(operator));
        *out += &format!("<li><div class=\"{class}\"><h2>{title}<span>{percent}</span></h2>");
        *out += &format!("<div class=\"bar\"><div style=\"width:{percent}\"></div></div>");
        *out += &format!("<code>{}</code>", escaped(&labels::detail(&operator.kind)));
        for method in labels::methods(operator) {
            *out += &format!("<p class=\"method\">{}</p>", escaped(&method));
        }
        *out += &format!("<p>{} rows of {} bits</p>", operator.rows, operator.width);
        if predicted.bytes > 0.0 {
            let bytes = units::bytes(predicted.bytes);
            let gates = units::count(predicted.and_gates);
            *out += &format!("<p>{bytes}, {gates} ANDs, {} rounds</p>", predicted.rounds);
        }
        if let Some(run) = figures.measured
            && run.bytes > 0.0
        {
            *out += &format!("<p>measured {} in {}</p>", units::bytes(run.bytes), units::seconds(run.seconds));
        }
        *out += "</div>\n";
        if !operator.inputs.is_empty() {
            *out += "<ul>";
            for &input in &operator.inputs {
                self.draw(input, out);
            }
            *out += "</ul>";
        }
        *out += "</li>";
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
