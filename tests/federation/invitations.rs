//! Owners and analysts join with a token, which is good once.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use orq_engine::federation::{AuditEvent, Client, Draft, Home, Role, Token};

use super::cluster::{Cluster, Outcome, SCHEMA, TOTAL, copy_folder, eventually};
use super::consent::{OPEN, SUMS, approve, governed, propose, run, set_policy};
use super::reload::{FILE, spread};

fn invite(cluster: &Cluster, name_and_options: &str) -> String {
    let token = cluster.call(&format!("federation invite {FILE} {name_and_options}")).ok();
    spread(cluster);
    token.trim().into()
}

fn join(cluster: &Cluster, home: &str, token: &str) -> Outcome {
    cluster.call(&format!("join --home {home} {token}"))
}

pub fn with_input(cluster: &Cluster, line: &str, input: &str) -> Outcome {
    let mut child = cluster.command(line).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    Outcome::of(child)
}

#[test]
fn an_owner_joins_validates_and_uploads_and_all_can_check_its_signature() {
    let cluster = Cluster::made(&format!("{SCHEMA}GRANT INSERT ON claims TO PUBLIC;"), "rep3").without_trial();
    let address = format!("address = \"127.0.0.1:{}\"", cluster.port);
    let mut cluster = cluster.setting(&address, "");
    cluster.start();
    fs::write(cluster.path("proposed.toml"), SUMS).unwrap();
    let token = invite(&cluster, "west --roles owner --policy proposed.toml");
    cluster.call(&format!("federation invite {FILE} west --roles owner")).fails(2, "is a member already");
    cluster.call(&format!("federation invite {FILE} east --roles party")).fails(2, "only an owner or an analyst");
    let file = fs::read_to_string(cluster.path(FILE)).unwrap();

    let declined = with_input(&cluster, "join --home f/west", &format!("{token}\nno\n"));
    assert!(declined.err.contains("no policy is signed") && declined.ok().contains("claims.cost"));
    cluster.upload("west", "claims", "1,10\n2,20").fails(3, "it has set no policy");
    with_input(&cluster, "join --home f/west -", &format!("{token}\nyes\n")).ok();
    cluster.call("validate --home f/west claims west.csv").ok();
    cluster.upload("west", "claims", "1,10\n2,20").ok();
    assert_eq!(cluster.row(TOTAL), "2,30");
    assert_eq!(fs::read_to_string(cluster.path(FILE)).unwrap(), file);
    assert!(!cluster.log("party1").contains(&token[..60]));

    let party = Client::new(Home::open(&cluster.path("f/party2")).unwrap()).unwrap();
    let federation = party.home().federation();
    let joined = party.members().unwrap().into_iter().find(|member| member.name == "west").unwrap();
    let mut statements = Vec::new();
    let audit = party.audit(true, |audited| {
        if let AuditEvent::Consent(signed) = &audited.entry.event {
            statements.push(signed.clone());
        }
        Ok::<_, orq_engine::Error>(())
    });
    assert!(audit.unwrap().faults.is_empty());
    statements[0].check(&joined, federation).unwrap();
    assert!(statements[0].check(federation.member_named("west").unwrap(), federation).is_err());
    assert!(cluster.call("audit --home f/west").ok().contains(&joined.fingerprint()));

    // A renewal ends the invitation, and the member follows with its new key.
    cluster.call("keygen --home f/west --renew").ok();
    cluster.call("status --home f/west").ok();
    cluster.call(&format!("federation add {FILE} f/west/certificate.pem")).ok();
    spread(&cluster);
    cluster.call("sync --home f/west --yes").ok();
    cluster.upload("west --append", "claims", "3,5").ok();
}

#[test]
fn a_used_expired_altered_or_withdrawn_token_is_refused() {
    let mut cluster = Cluster::loaded();
    let mut draft = Draft::read(&cluster.path(FILE)).unwrap();
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    let expired = Token::issue(&mut draft, "late", [Role::Owner].into(), None, yesterday).unwrap();
    draft.write(&cluster.path(FILE)).unwrap();
    let withdrawn = invite(&cluster, "gone --roles analyst");
    cluster.call(&format!("federation remove {FILE} gone")).ok();
    let token = invite(&cluster, "west --roles analyst");

    join(&cluster, "other", &expired.reveal()).fails(3, "the token expired");
    join(&cluster, "other", &withdrawn).fails(3, "has no invitation for this token");
    for place in (0..token.len()).step_by(7) {
        let mut altered = token.clone();
        altered.replace_range(place..=place, if &token[place..=place] == "A" { "B" } else { "A" });
        assert!(altered.parse::<Token>().is_err() && token[..place].parse::<Token>().is_err());
    }
    assert!(format!("\u{feff}{token}\r\n").parse::<Token>().is_ok());
    join(&cluster, "other", &token[..token.len() - 1]).fails(2, "has been altered");
    join(&cluster, "f/north", &token).fails(2, "is the home of north");
    join(&cluster, "f/west", &token).ok();
    let refused = |cluster: &Cluster| {
        join(cluster, "other", &token).fails(3, "has been used");
        cluster.call(&format!("query --home f/west {TOTAL}")).ok();
    };
    refused(&cluster);
    let unused = invite(&cluster, "east --roles analyst");
    refused(&cluster);
    cluster.kill_all();
    fs::remove_dir_all(cluster.path("f/party0/store")).unwrap();
    cluster.start_with("party0", "--rebuild");
    cluster.start();
    refused(&cluster);
    assert!(!cluster.path("other").exists());

    // All parties together cannot change what the token vouches for.
    cluster.edit(FILE, "trial = true", "");
    spread(&cluster);
    join(&cluster, "other", &unused).fails(3, "not those that the token was made for");
}

#[test]
fn nothing_that_a_thief_has_allowed_outlasts_a_new_invitation() {
    let cluster = governed(SUMS);
    cluster.call("withdraw --home f/south claims").ok();
    fs::write(cluster.path("proposed.toml"), SUMS).unwrap();
    let invite_anew = || {
        cluster.call(&format!("federation remove {FILE} north")).ok();
        invite(&cluster, "north --roles owner --policy proposed.toml")
    };
    join(&cluster, "f/thief", &invite_anew()).ok();
    set_policy(&cluster, "thief", OPEN).ok();
    let costs = "SELECT cost FROM claims";
    let id = propose(&cluster, costs);
    approve(&cluster, &["thief"], &id, "--runs 9");
    cluster.upload("thief --append", "claims", "7,7\n8,8\n9,9").ok();
    run(&cluster, &id).ok();
    let job = cluster.call(&format!("query --home f/study --detach {costs}")).ok();
    cluster.job_that_is("done");

    let token = invite_anew();
    let joined = join(&cluster, "f/real", &token);
    assert!(joined.err.contains("has lapsed") && joined.err.matches("rows in claims").count() == 2, "{joined:?}");
    assert!(joined.ok().contains("The invitation proposes"));
    cluster.upload("real --replace", "claims", "1,5").fails(3, "its policy has lapsed");
    cluster.query(costs).fails(3, "has lapsed");
    run(&cluster, &id).fails(3, "north: has not decided");
    cluster.call(&format!("fetch --home f/study {job}")).fails(3, "rules have changed");

    // A join that is run again leaves the new key's own policy in force.
    for _ in 0..2 {
        join(&cluster, "f/real --yes", &token).ok();
        cluster.upload("real --replace", "claims", "1,5").ok();
    }
    assert_eq!(cluster.row(TOTAL), "1,5");
    cluster.query(costs).fails(3, "no grant");
    run(&cluster, &id).fails(3, "north: has not decided");
}

#[test]
fn of_two_who_join_at_once_one_becomes_the_member() {
    let cluster = Cluster::loaded();
    let token = invite(&cluster, "west --roles owner");
    let joins = ["one", "two"].map(|home| cluster.spawn(&format!("join --home {home} {token}")));
    let [one, two] = joins.map(Outcome::of);
    let (winner, loser) = if one.status == Some(0) { ("one", "two") } else { ("two", "one") };
    assert_ne!(one.status == Some(0), two.status == Some(0), "{one:?} {two:?}");
    join(&cluster, loser, &token).fails(3, "has been used");
    assert_ne!(cluster.call(&format!("status --home {loser}")).status, Some(0));
    cluster.call(&format!("status --home {winner}")).ok();
}

#[test]
fn a_join_that_was_cut_off_can_be_run_again() {
    let mut cluster = Cluster::loaded();
    let parties = ["party0", "party1", "party2"];
    let token = invite(&cluster, "west --roles owner");
    for party in parties {
        copy_folder(&cluster.path(&format!("f/{party}/store")), &cluster.path(&format!("before/{party}")));
    }
    join(&cluster, "f/west", &token).ok();
    let key = fs::read(cluster.path("f/west/key.pem")).unwrap();

    // Each round leaves the manifests as a kill would: after one party has committed, and before any has.
    for undone in [&parties[1..], &parties[..]] {
        cluster.kill_all();
        for party in undone {
            let store = cluster.path(&format!("f/{party}/store"));
            fs::rename(store.join("manifest"), store.join("pending")).unwrap();
            fs::copy(cluster.path(&format!("before/{party}/manifest")), store.join("manifest")).unwrap();
        }
        for party in parties {
            cluster.start_with(party, "");
        }
        // No other request may settle the change first.
        eventually("the join is through", || join(&cluster, "f/west", &token).status == Some(0));
        cluster.call("status --home f/west").ok();
    }
    assert_eq!(fs::read(cluster.path("f/west/key.pem")).unwrap(), key);

    for (round, victim) in ["", "party0", "", "party2"].into_iter().enumerate() {
        let token = invite(&cluster, &format!("east{round} --roles owner"));
        let home = format!("f/east{round}");
        let mut joining = cluster.spawn(&format!("join --home {home} {token}"));
        let written = cluster.path(&format!("{home}/{}", if round < 2 { "key.pem" } else { "joined.json" }));
        while !written.exists() && joining.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        if !victim.is_empty() {
            cluster.kill(victim);
        }
        _ = joining.kill();
        joining.wait().unwrap();
        cluster.start();
        join(&cluster, &home, &token).ok();
        cluster.call(&format!("status --home {home}")).ok();
    }
}
