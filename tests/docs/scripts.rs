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
const JOINING: &str = "docs/joining.md";
const POLICY: &str = "docs/policy.md";
const RIVALS: &str = "docs/rivals.md";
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
    for page in pages.iter().filter(|page| ![DEPLOYMENT, JOINING, POLICY, RIVALS].contains(&page.as_str())) {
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

/// Stands in for what needs root. `$home` is the party whose machine this is, and `$serve` and `$reload` are its unit's.
const SYSTEM: &str = r#"
sudo() {
  case "$1 $2" in
    "-u orq-sql") shift 2; "$@" ;;
    "install -d") mkdir -m 700 "${!#}" ;;
    "install -m") "$@" ;;
    "systemctl enable") $serve 2>/dev/null & echo $! > $home.pid ;;
    "systemctl reload") $reload ;;
    "systemctl stop") kill $(cat $home.pid); wait $(cat $home.pid) ;;
    *) [ $1 = useradd ] ;;
  esac
}
journalctl() { :; }
cp examples/schema.sql examples/policy.toml .
"#;

#[test]
fn the_banks_get_the_answers_that_are_shown() {
    // The draft is a policy too, under which the market's total is the one that the page compares with.
    let draft = "orq-sql run --schema examples/banks/schema.sql --data examples/banks --policy draft.toml --format csv \
                 'SELECT sum(amount) FROM loans'";
    let printed = run(&(texts(RIVALS, BlockKind::Script).concat() + draft));
    let answers = printed.lines().filter(|line| !line.starts_with("note: "));
    let answers = Vec::from_iter(answers).join("\n") + "\n";
    for shown in texts(RIVALS, BlockKind::PartOfScript) {
        assert!(answers.contains(&shown), "{shown}\n{printed}");
    }
    assert!(answers.ends_with("sum\n2010\n"), "{printed}");
}

/// Each member's machine is a folder. Whoever is asked for a token types its own, and says yes to all else.
#[test]
fn the_deployment_answers_changes_and_survives_a_lost_store() {
    let [key, write, check, start, ask, invite, reload, sync, rebuild] = &texts(DEPLOYMENT, BlockKind::Script)[..]
    else {
        panic!("other steps")
    };
    let unit = texts(DEPLOYMENT, BlockKind::PartOfScript).concat();
    let command =
        |key: &str| unit.lines().find_map(|line| line.strip_prefix(key)).unwrap().replace("/usr/local/bin/", "");
    let port = free_ports();
    let parties = [("alpha", Some(port)), ("beta", Some(port + 1)), ("gamma", None)];
    let as_party = |(name, port): (&str, Option<u16>), text: &str| {
        let listen = port.map_or(String::new(), |port| format!("--listen 127.0.0.1:{port}"));
        let text = format!("home={name} serve='{}' reload='{}'\n{text}", command("ExecStart="), command("ExecReload="));
        text.replace("alpha", name)
            .replace("/var/lib/orq-sql", &format!("./{name}"))
            .replace("--listen 0.0.0.0:7400", &listen)
    };
    let as_each_party = |text: &str| parties.map(|party| as_party(party, text)).concat();
    let as_client = |name: &str, text: &str, typed: &str| {
        format!("{{\n{}}} < <({typed}; echo yes)\n", text.replace("~/orq", &format!("./{name}")))
    };
    let joining = |name: &str, text: &str| as_client(name, text, &format!("cat {name}.token"));
    let until_ready = "until orq-sql status --home beta; do sleep 0.1; done\n";

    let mut script = SYSTEM.to_owned();
    script += &as_each_party(&format!("{key}cp alpha/certificate.pem alpha.pem\n"));
    let write = write.replace("alpha.example:7400", &format!("127.0.0.1:{port}"));
    script += &write.replace("beta.example:7400", &format!("127.0.0.1:{}", port + 1));
    script += &as_each_party(&format!("{check}{start}"));
    script += until_ready;
    for owner in ["north", "south"] {
        script += &format!("cp examples/staff/{owner}.csv staff.csv\n");
        script += &joining(owner, &texts(JOINING, BlockKind::Script).concat());
    }
    script += &joining("study", ask);
    script += invite;
    script += &as_each_party(reload);
    script += &as_client("north", sync, ":");
    script += "rm -r alpha/store/uploads\n";
    script += &as_party(parties[0], &format!("{} &\n", rebuild.trim_end()));
    script += until_ready;
    script += &joining("study", ask);
    assert!(!script.contains(".example") && !script.contains("0.0.0.0"), "{script}");
    let printed = run(&script);
    assert!(printed.contains("press is a new member: analyst"), "{printed}");
    assert_eq!(printed.matches("7 ┆  5092").count(), 2, "{printed}");
}
