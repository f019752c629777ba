//! Runs the manual's scripts in bash, in a folder of their own and on free ports of the loopback address.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{BlockKind, blocks_of};
use crate::federation::cluster::{BINARY, copy_folder, eventually, free_ports};
use crate::support::root;

const DEPLOYMENT: &str = "docs/deployment.md";
const POLICY: &str = "docs/policy.md";
/// `cargo run` has built the binary already. Cargo's other commands are only checked, as they would build again.
const PRELUDE: &str = r#"set -eu
cargo() { if [ "${1-} ${2-} ${3-}" = "run --release --" ]; then shift 3; orq-sql "$@"; fi; }
"#;

/// A script's process group. Dropping it kills the script and the servers that the script has started.
struct ProcessGroup(Child);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        _ = Command::new("bash")
            .args(["-c", &format!("kill -KILL -- -{}", self.0.id())])
            .stderr(Stdio::null())
            .status();
        _ = self.0.wait();
    }
}

fn texts(page: &str, kind: BlockKind) -> Vec<String> {
    blocks_of(kind).into_iter().filter(|block| block.page == page).map(|block| block.text).collect()
}

/// Runs the script, which must succeed, and returns all that it prints.
fn run(script: &str) -> String {
    let folder = TempDir::new().unwrap();
    let programs = std::path::Path::new(BINARY).parent().unwrap();
    copy_folder(&root().join("examples"), &folder.path().join("examples"));
    let script = script.replace("orq-sql init ", &format!("orq-sql init --base-port {} ", free_ports()));
    let script = script.replace("--rows 1M", "--rows 100");
    let log = File::create(folder.path().join("printed")).unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{PRELUDE}{script}")]).current_dir(&folder).env("HOME", folder.path()).process_group(0);
    bash.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    let mut group =
        ProcessGroup(bash.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    eventually(&format!("this had ended:\n{script}"), || group.0.try_wait().unwrap().is_some());
    let printed = fs::read_to_string(folder.path().join("printed")).unwrap();
    assert!(group.0.wait().unwrap().success(), "{script}\n{printed}");
    printed
}

#[test]
fn the_scripts_of_each_page_run() {
    let pages = BTreeSet::from_iter(blocks_of(BlockKind::Script).into_iter().map(|block| block.page));
    for page in pages.iter().filter(|page| ![DEPLOYMENT, POLICY].contains(&page.as_str())) {
        let printed = run(&texts(page, BlockKind::Script).concat());
        assert!(page != "docs/federation.md" || printed.contains("7 ┆  5092"), "{printed}");
    }
}

#[test]
fn the_study_gives_the_result_and_the_audit_that_are_shown() {
    let printed = run(&texts(POLICY, BlockKind::Script).concat());
    assert!(printed.contains("│ 3199.50 │"), "{printed}");
    let is_id_or_time =
        |word: &&str| word.len() >= 8 && word.chars().all(|c| c.is_ascii_hexdigit() || "-:".contains(c));
    let steady = |text: &str| Vec::from_iter(text.split_whitespace().filter(|word| !is_id_or_time(word))).join(" ");
    assert!(steady(&printed).contains(&steady(&texts(POLICY, BlockKind::PartOfScript).concat())), "{printed}");
}

/// Each member's machine is a folder. What needs root is stood in for, and the unit's command starts each party.
#[test]
fn the_deployment_answers_a_query() {
    let [key, party_key, write, check, start, work] = &texts(DEPLOYMENT, BlockKind::Script)[..] else {
        panic!("other steps")
    };
    let unit = texts(DEPLOYMENT, BlockKind::PartOfScript).concat();
    let serve = unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/")).unwrap();
    let port = free_ports();
    let clients = ["north", "south", "study"];
    let parties = [("alpha", Some(port)), ("beta", Some(port + 1)), ("gamma", None)];
    let on = |member: &str, text: &str| {
        text.replace("~/orq", &format!("./{member}")).replace("/var/lib/orq-sql", &format!("./{member}"))
    };
    let mut script = r#"
        sudo() {
          case $1 in
            -u) shift 2; "$@" ;;
            install) mkdir -m 700 "${!#}" ;;
            systemctl) $serve 2>/dev/null & ;;
            *) [ $1 = useradd ] ;;
          esac
        }
        journalctl() { :; }
        cp examples/schema.sql examples/policy.toml . && cp examples/staff/north.csv staff.csv
    "#
    .to_owned();
    for name in clients {
        script += &on(name, &key.replace("north", name));
    }
    for (name, _) in parties {
        script += &on(name, &party_key.replace("alpha", name));
    }
    let members = || clients.into_iter().chain(parties.map(|(name, _)| name));
    for name in members() {
        script += &format!("cp {name}/certificate.pem {name}.pem\n");
    }
    let write = write.replace("alpha.example:7400", &format!("127.0.0.1:{port}"));
    script += &write.replace("beta.example:7400", &format!("127.0.0.1:{}", port + 1));
    for name in members() {
        script += &on(name, check);
    }
    for (name, port) in parties {
        let listen = port.map_or(String::new(), |port| format!("--listen 127.0.0.1:{port}"));
        script += &format!("serve='{}'\n{start}", on(name, &serve.replace("--listen 0.0.0.0:7400", &listen)));
    }
    script += "until orq-sql status --home north; do sleep 0.1; done\n";
    for line in work.lines() {
        let member = if line.contains(" query ") { "study" } else { "north" };
        script += &on(member, line);
        script += "\n";
    }
    assert!(!script.contains(".example") && !script.contains("0.0.0.0"), "{script}");
    let printed = run(&script);
    assert!(printed.contains("4 ┆  4734"), "{printed}");
}
