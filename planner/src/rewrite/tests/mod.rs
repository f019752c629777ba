//! Golden tests of the rewrites. Each has a file of its own name.

use std::fs;
use std::path::Path;

use crate::sql::tests::golden;

#[test]
fn rewritten_plans_are_the_recorded_ones() {
    let texts = golden::check_folder("rewrite/tests", None);

    // Every rewrite must act in some case: as a pass that changes the plan, or as a rule that fires within a pass.
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/rewrite")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if ["mod", "passes", "rule", "tests"].contains(&name) {
            continue;
        }
        let pass = format!("\n== {name}\n");
        let rule = format!("\n{}\n", name.replace('_', "-"));
        assert!(texts.iter().any(|text| text.contains(&pass) || text.contains(&rule)), "{name} has no golden test");
    }
}
