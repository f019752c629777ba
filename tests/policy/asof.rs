//! An `ASOF JOIN` is judged as the `LATERAL` subquery that it abbreviates.

use orq_engine::Scheme;

use super::{all_uses, assert_refused, every_use, grant, inexact_grant, rows, study, threshold};

const ASOF: &str = "SELECT sum(cost) FROM people ASOF JOIN claims ON id = patient AND kind <= zip";
const LATERAL: &str = "SELECT sum(cost) FROM people, \
    LATERAL (SELECT cost FROM claims WHERE id = patient AND kind <= zip ORDER BY kind DESC LIMIT 1) c";

#[test]
fn its_inequality_orders_the_right_side() {
    let others = grant("people.id people.zip claims.patient claims.kind", "join filter") + &grant("claims.cost", "sum");
    let with_order = others.clone() + &grant("claims.kind", "order");
    for sql in [ASOF, LATERAL] {
        assert_refused(&mut study(Scheme::Clear, Some(&others)), sql, "claims.kind: analyst has no grant to order");
        assert_eq!(rows(&mut study(Scheme::Clear, Some(&with_order)), sql).len(), 1);
    }
}

#[test]
fn thresholds_and_noise_treat_both_alike() {
    let rule = |table: &str, person: &str| {
        format!("[[noise]]\ntable = '{table}'\nperson = '{person}'\nmax_rows = 2\nepsilon = 0.1\nbudget = 1\n")
    };
    let noise = inexact_grant("*", &all_uses()) + &rule("claims", "patient") + &rule("people", "id");
    let mut noisy = study(Scheme::Clear, Some(&noise));
    let governed = |rule: &str| study(Scheme::Clear, Some(&(every_use() + rule)));
    for sql in [ASOF, LATERAL] {
        let sql = sql.replace("sum(cost)", "count(*)");
        let exact = rows(&mut study(Scheme::Clear, None), &sql);
        let matched: usize = exact[0].parse().unwrap();
        assert_eq!(rows(&mut governed(&threshold("claims", "patient", matched)), &sql), exact);
        assert!(rows(&mut governed(&threshold("claims", "patient", matched + 1)), &sql).is_empty());
        assert!(noisy.run(&sql).unwrap()[0].noise.is_some());
        // Without the equality, one patient's claim could displace another's.
        assert_refused(
            &mut noisy,
            &sql.replace("id = patient AND", ""),
            "lets one person's rows change those of others",
        );
    }
}
