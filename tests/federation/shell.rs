//! Tests of the interactive shell, which is fed from a pipe.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use super::cluster::{Cluster, Outcome};

fn typed(cluster: &Cluster, source: &str, input: &str) -> Outcome {
    let mut shell = cluster.command(&format!("shell {source}")).stdin(Stdio::piped()).spawn().unwrap();
    _ = shell.stdin.take().unwrap().write_all(input.as_bytes());
    Outcome::of(shell)
}

#[test]
fn the_shell_is_the_same_on_a_federation_and_on_files() {
    let cluster = Cluster::loaded();
    fs::create_dir(cluster.path("data")).unwrap();
    fs::write(cluster.path("data/claims.csv"), "person,cost\n1,10\n3,20\n3,30\n9,40\n").unwrap();
    for source in ["--home f/study", "--schema schema.sql --data data"] {
        let script = "\\d\n\\d claims\n\\format csv\n\\timing\nSELECT ';' AS s,\n  sum(cost) AS n -- ;\nFROM claims;\n\
                      EXPLAIN SELECT max(cost) FROM claims;\n\\q\nSELECT 77;";
        let outcome = typed(&cluster, source, script);
        assert!(outcome.err.contains("time: "), "{outcome:?}");
        let out = outcome.ok();
        for part in ["id, name", "FOREIGN KEY (person) REFERENCES people (id)", "s,n\n\";\",100\n", "Predicted"] {
            assert!(out.contains(part), "{part} is not in {out}");
        }
        assert!(!out.contains("\n77\n") && !out.contains("orq>"), "{out}");
        typed(&cluster, source, "SELECT price FROM claims;\nSELECT 1;").fails(2, "price");
        typed(&cluster, source, "\\d claim").fails(2, "claims");
    }
    typed(&cluster, "--home f/study --protocol rep3", "").fails(2, "--protocol");
}
