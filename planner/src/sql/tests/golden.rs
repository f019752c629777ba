//! Runs golden files, which show a query's logical plan after each pass. `ORQ_RECORD=1` records them anew.
//!
//! A file begins with what a person writes: a comment that says what to look for, and one query over `schema.sql`.
//! All that follows its first heading is recorded. It is the plan after binding, and after each pass that changes it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use orq_catalog::{MAX_TEXT_BYTES, Schema};
use orq_policy::{Governance, Owner, Policy};

use crate::logical::{Query, Variant, print};
use crate::options::Options;
use crate::policy::{Request, govern};
use crate::rewrite::{Rules, rewrite_observed};
use crate::sql::script::{Script, Statement};
use crate::sql::{bind_query, bind_variant};

const HEADING: &str = "\n== ";

/// Checks each `.txt` file in a folder under `src`, and returns their texts. With a policy, one owner has all tables.
pub fn check_folder(folder: &str, policy: Option<&str>) -> Vec<String> {
    let schema = Schema::parse(include_str!("schema.sql"), MAX_TEXT_BYTES).unwrap();
    let governance = policy.map(|policy| governance(policy, &schema));
    let mut texts = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder)).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "txt") {
            continue;
        }
        let recorded = fs::read_to_string(&path).unwrap();
        let sql = recorded.split(HEADING).next().unwrap();
        let fresh = sql.to_owned() + &trace(sql, &schema, governance.as_ref());
        if std::env::var_os("ORQ_RECORD").is_some() {
            fs::write(&path, &fresh).unwrap();
        } else {
            assert!(fresh == recorded, "{} was\n{recorded}\nand is\n{fresh}", path.display());
        }
        texts.push(fresh);
    }
    assert!(!texts.is_empty(), "{folder} has no golden files");
    texts
}

fn governance(policy: &str, schema: &Schema) -> Governance {
    let policy = Arc::new(Policy::parse(policy, schema).unwrap());
    let owner = Owner::new("shop", (0..schema.tables.len()).collect(), policy);
    Governance { analyst: "analyst".to_owned(), owners: vec![owner] }
}

/// Takes the query through the passes, and returns the sections of its golden file.
fn trace(sql: &str, schema: &Schema, governance: Option<&Governance>) -> String {
    let script = Script::parse(sql).unwrap();
    let [Statement::Query(parsed)] = &script.statements[..] else { panic!("a golden file has one query: {sql}") };
    let mut trace = Trace { schema, text: String::new(), last_plan: String::new() };

    let mut query = bind_query(schema, parsed).unwrap();
    trace.plan_after("bind", &query);

    if let Some(governance) = governance {
        let rebind = &|variant: &Variant| bind_variant(schema, parsed, variant);
        match govern(query, &Request { schema, governance, options: &Options::default(), rebind }) {
            Ok((allowed, verdict)) => {
                let mut uses = String::new();
                for (column, used) in verdict.uses_by_name(schema) {
                    uses += &format!("{column}: {}\n", used.join(", "));
                }
                trace.section("uses", &uses);
                trace.plan_after("policy", &allowed);
                query = allowed;
            }
            Err(refusal) => {
                trace.section("policy", &format!("{}\n", refusal.message));
                return trace.text;
            }
        }
    }

    let rules = Rules::default();
    rewrite_observed(query, &rules, &mut |pass, query| trace.plan_after(pass, query)).unwrap();
    let fired: String = rules.fired().iter().map(|rule| format!("{}\n", rule.name())).collect();
    trace.section("rules that fired", &fired);
    trace.text
}

struct Trace<'a> {
    schema: &'a Schema,
    text: String,
    last_plan: String,
}

impl Trace<'_> {
    /// Adds a section, unless it is empty.
    fn section(&mut self, heading: &str, lines: &str) {
        if !lines.is_empty() {
            self.text += &format!("{HEADING}{heading}\n{lines}");
        }
    }

    /// Adds the plan, if the pass has changed it.
    fn plan_after(&mut self, pass: &str, query: &Query) {
        let plan = print(query, self.schema);
        if plan != self.last_plan {
            self.section(pass, &plan);
            self.last_plan = plan;
        }
    }
}
