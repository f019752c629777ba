//! The plan drawn on one page that needs no other file and runs no script.

use orq_catalog::with_deep_stack;

use super::{Explanation, Operator, units};

/// An operator with this part of the bytes stands out.
const COSTLY: f64 = 0.15;

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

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
        for plan in plans {
            out += "<h1>Query plan</h1>\n<dl>\n";
            for (label, text) in plan.summary().iter() {
                out += &format!("<dt>{label}</dt><dd>{}</dd>\n", escaped(text));
            }
            out += "</dl>\n<div class=\"plan\"><ul>";
            with_deep_stack(|| {
                if let Some(root) = plan.operators.last() {
                    plan.draw(root, &mut out);
                }
            });
            out += "</ul></div>\n";
        }
        out + "</body></html>\n"
    }

    fn draw(&self, operator: &Operator, out: &mut String) {
        let own = operator.predicted;
        let share = self.share(operator);
        let class = if share >= COSTLY { "node costly" } else { "node" };
        let percent = units::percent(share);
        *out += &format!("<li><div class=\"{class}\"><h2>{}<span>{percent}</span></h2>", escaped(&operator.title()));
        *out += &format!("<div class=\"bar\"><div style=\"width:{percent}\"></div></div>");
        *out += &format!("<code>{}</code>", escaped(&operator.detail));
        for method in operator.methods.iter() {
            *out += &format!("<p class=\"method\">{}</p>", escaped(method));
        }
        *out += &format!("<p>{} rows of {} bits</p>", operator.rows, operator.width);
        if own.bytes > 0.0 {
            let bytes = units::bytes(own.bytes);
            let gates = units::count(own.and_gates);
            *out += &format!("<p>{bytes}, {gates} ANDs, {} rounds</p>", own.rounds);
        }
        if let Some(run) = operator.measured.filter(|run| run.bytes > 0.0) {
            *out += &format!("<p>measured {} in {}</p>", units::bytes(run.bytes), units::seconds(run.seconds));
        }
        *out += "</div>\n";
        if !operator.inputs.is_empty() {
            *out += "<ul>";
            for &input in operator.inputs.iter() {
                self.draw(&self.operators[input], out);
            }
            *out += "</ul>";
        }
        *out += "</li>";
    }
}
