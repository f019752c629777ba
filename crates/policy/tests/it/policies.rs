//! Tests the reading of policies, and the consent that they give alone and together.

use std::sync::Arc;

use orq_policy::{Audience, ColumnRef, Consent, Governance, Leak, Owner, Policy, Use};

use crate::schema;

const ID: ColumnRef = ColumnRef { table: 0, column: 0 };
const PATIENT: ColumnRef = ColumnRef { table: 1, column: 0 };
const COST: ColumnRef = ColumnRef { table: 1, column: 1 };

#[test]
fn a_grant_holds_for_its_columns_members_and_uses_alone() {
    let text = "[[grant]]\ncolumns = ['Claims.Cost']\nto = ['study']\nuses = ['sum', 'avg']\nexact = true\n\
                [[grant]]\ncolumns = ['people.*']\nto = ['*']\nuses = ['join']";
    let policy = Policy::parse(text, &schema()).unwrap();
    assert_eq!(policy.consent("study", COST, Use::Sum), Consent::Exact);
    assert_eq!(policy.consent("other", ID, Use::Join), Consent::Granted);
    assert_eq!(policy.consent("study", COST, Use::Max), Consent::Refused);
    assert_eq!(policy.consent("study", PATIENT, Use::Sum), Consent::Refused);
    assert_eq!(policy.consent("other", COST, Use::Sum), Consent::Refused);
    assert_eq!(policy.consent_to_rows("study", 1), Consent::Exact);
    assert_eq!(policy.consent_to_rows("other", 1), Consent::Refused);
}

#[test]
fn a_person_is_one_column_or_several() {
    let person = |distinct: &str| {
        let text = format!("[[threshold]]\ntable = 'claims'\ndistinct = {distinct}\nat_least = 5");
        Policy::parse(&text, &schema()).unwrap().thresholds[0].counted.name(&schema())
    };
    assert_eq!(person("'patient'"), "claims.patient");
    assert_eq!(person("['patient']"), "claims.patient");
    assert_eq!(person("['cost', 'patient']"), "claims (patient, cost)");
}

#[test]
fn selecting_needs_every_owner_and_no_block() {
    let owner = |text: &str| Owner::new("north", [1].into(), Arc::new(Policy::parse(text, &schema()).unwrap()));
    let may_select = |owners: Vec<Owner>| Governance { analyst: "study".into(), owners }.may_select(1, &[0]);
    let grant = "[[grant]]\ncolumns = ['claims.patient']\nto = ['study']\nuses = ['select']\n";
    let block = "[[block]]\ncolumns = ['claims.*']\noperations = ['select']\n";
    assert!(may_select(vec![owner(grant), Owner { approves: true, ..owner("") }]));
    assert!(!may_select(vec![owner(grant), owner(&grant.replace("select", "join"))]));
    assert!(!may_select(vec![owner(&format!("require_approval = true\n{grant}"))]));
    assert!(!may_select(vec![Owner { approves: true, ..owner(block) }]));
}

#[test]
fn a_misspelt_rule_is_a_fault_with_its_line() {
    let threshold = |rest: &str| format!("\n[[threshold]]\ntable = 'claims'\n{rest}");
    for (text, wanted) in [
        ("[[treshold]]".to_owned(), "line 1: a policy has no `treshold`"),
        ("[threshold]".to_owned(), "begin each rule with [[threshold]]"),
        ("version = 2\nnew = 1".to_owned(), "version 1"),
        ("\n\n[[grant".to_owned(), "line 3: "),
        (threshold("distinct = 'patient'"), "line 2: [[threshold]] needs `at_least`"),
        (threshold("distinct = 'patint'\nat_least = 5"), "line 4: claims has no column patint: did you mean patient?"),
        (threshold("distinct = []\nat_least = 5"), "line 4: write distinct = "),
        ("[[grant]]\ncolumns = ['*']\nto = ['*']\nuses = ['sum']\nexact = 1".to_owned(), "exact is true or false"),
        (threshold("distinct = 'patient'\nat_least = 0"), "line 5: at_least is"),
        (threshold("distinct = 'patient'\nat_least = 5\nrequire_approval = true"), "has no `require_approval`"),
        ("[[block]]\ncolumns = ['dear.cost']\noperations = ['max']".to_owned(), "dear is a view"),
        ("[[block]]\ncolumns = ['cost']\noperations = ['max']".to_owned(), "as table.column"),
        ("[[block]]\ncolumns = []\noperations = ['max']".to_owned(), "at least one"),
        ("[[require]]\ncolumns = ['*']\nsteps = ['total']".to_owned(), "`total` is none of union, "),
        ("[[relax]]\ncolumns = ['*']\nreveal = 'values'".to_owned(), "needs `to`"),
    ] {
        let fault = Policy::parse(&text, &schema()).unwrap_err().0;
        assert!(fault.contains(wanted), "{text}: {fault}");
    }
}

#[test]
fn a_leak_needs_every_owner_of_every_column() {
    let owner = |name: &str, table: usize, to: &str| {
        let text = format!("[[relax]]\ncolumns = ['people.id', 'claims.patient']\nreveal = 'values'\nto = [{to}]");
        Owner::new(name, [table].into(), Arc::new(Policy::parse(&text, &schema()).unwrap()))
    };
    let owners = vec![owner("state", 0, "'*'"), owner("north", 1, "'state', 'bank'"), owner("south", 1, "'state'")];
    let governance = Governance { analyst: "study".into(), owners };
    assert_eq!(governance.audience(Leak::Values, [ID]), Audience::Everyone);
    assert_eq!(governance.audience(Leak::Values, [ID, PATIENT]), Audience::Only(["state".into()].into()));
    assert_eq!(governance.audience(Leak::Values, [ID, COST]), Audience::NOBODY);
    assert_eq!(governance.audience(Leak::JoinSize, [ID]), Audience::NOBODY);
    assert_eq!(governance.audience(Leak::Values, []), Audience::NOBODY);
}
