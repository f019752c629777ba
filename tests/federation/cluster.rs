//! Makes, starts and drives a federation. Its processes end when it is dropped.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use orq_net::{Certificate, Identity};
use serde_json::Value;
use tempfile::TempDir;

pub const SCHEMA: &str = "CREATE TABLE people (id INTEGER PRIMARY KEY, name VARCHAR(8));\n\
                          CREATE TABLE claims (person INTEGER NOT NULL REFERENCES people, cost INTEGER NOT NULL);\n";
pub const GRANTS: &str = "GRANT INSERT ON people, claims TO north, south;\n";
pub const TOTAL: &str = "SELECT count(*), sum(cost) FROM claims";
pub const JOIN: &str = "SELECT count(*), sum(cost) FROM people JOIN claims ON id = person";
/// After [`Cluster::make_slow`], this runs for far longer than any test waits for it.
pub const SLOW: &str = "--sort network SELECT count(DISTINCT person * cost), count(DISTINCT person - cost) FROM claims";
pub const BINARY: &str = env!("CARGO_BIN_EXE_orq-sql");

pub struct Cluster {
    folder: TempDir,
    pub port: u16,
    pub processes: BTreeMap<String, Child>,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Outcome {
    pub fn of(child: Child) -> Outcome {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        Outcome {
            status: status.code(),
            out: String::from_utf8(stdout).unwrap(),
            err: String::from_utf8(stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(self, status: i32, words: &str) {
        assert!(self.status == Some(status) && self.err.contains(words), "wanted {status} and `{words}`: {self:?}");
    }
}

/// Returns the first of ten free ports in a row, below those that the system hands out.
pub fn free_ports() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    // Test processes that run side by side start at different places.
    let start = (std::process::id() % 900) as u16 * 37;
    loop {
        let block = (start + TAKEN.fetch_add(1, Ordering::SeqCst)) % 900;
        let base = 10_000 + block * 10;
        if (base..base + 10).all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()) {
            return base;
        }
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

pub fn signal(process: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", process.id())]).status().unwrap().success());
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let source = entry.path();
        let target = to.join(entry.file_name());
        if source.is_dir() {
            copy_folder(&source, &target);
        } else {
            fs::copy(source, target).unwrap();
        }
    }
}

impl Cluster {
    /// Makes a folder with the schema, and no homes.
    pub fn bare(schema: &str) -> Cluster {
        let cluster = Cluster { folder: TempDir::new().unwrap(), port: free_ports(), processes: BTreeMap::new() };
        fs::write(cluster.path("schema.sql"), schema).unwrap();
        cluster
    }

    /// Makes the homes of a trial federation in `f/`, and starts nothing.
    pub fn made(schema: &str, protocol: &str) -> Cluster {
        let cluster = Cluster::bare(schema);
        let members = "--owners north,south --analysts study,press,tax,audit";
        cluster
            .call(&format!("init f --schema schema.sql {members} --protocol {protocol} --base-port {}", cluster.port))
            .ok();
        cluster
    }

    /// Starts a federation with two owners' rows in each table. [`TOTAL`] gives `4,100` and [`JOIN`] `3,60`.
    pub fn loaded() -> Cluster {
        Cluster::made(SCHEMA, "rep3").load()
    }

    pub fn load(mut self) -> Cluster {
        self.start();
        self.upload("north", "people", "1,Ann\n2,").ok();
        self.upload("south", "people", "3,Cy").ok();
        self.upload("north", "claims", "1,10\n3,20").ok();
        self.upload("south", "claims", "3,30\n9,40").ok();
        self
    }

    /// Pads `claims` so that [`SLOW`] runs for long. This changes no answer.
    pub fn make_slow(&self) {
        self.upload("south --replace --pad 300000", "claims", "3,30\n9,40").ok();
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Returns the sorted names in a folder.
    pub fn list(&self, relative: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(relative)).unwrap();
        let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Reads a member's key and certificate.
    pub fn identity(&self, name: &str) -> Identity {
        let read = |file| fs::read_to_string(self.path(&format!("f/{name}/{file}"))).unwrap();
        Identity::from_pem(&read("key.pem"), Certificate::from_pem(&read("certificate.pem")).unwrap()).unwrap()
    }

    /// Changes a line of every member's `federation.toml`.
    pub fn setting(self, from: &str, to: &str) -> Cluster {
        self.edit("f/study/federation.toml", from, to);
        self.distribute("f/study/federation.toml");
        self
    }

    pub fn without_trial(self) -> Cluster {
        self.setting("trial = true", "")
    }

    /// Reads the JSON between the header and the checksum of a party's manifest.
    pub fn manifest(&self, party: &str) -> Value {
        let bytes = fs::read(self.path(&format!("f/{party}/store/manifest"))).unwrap();
        serde_json::from_slice(&bytes[8..bytes.len() - 32]).unwrap()
    }

    pub fn write_manifest(&self, party: &str, manifest: &Value) {
        let mut bytes = [&b"ORQS\x01\0\0\0"[..], manifest.to_string().as_bytes()].concat();
        bytes.extend(blake3::hash(&[b"manifest\0", &bytes[..]].concat()).as_bytes());
        fs::write(self.path(&format!("f/{party}/store/manifest")), bytes).unwrap();
    }

    pub fn edit(&self, relative: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(relative)).unwrap();
        assert!(text.contains(from), "{relative} has no {from}");
        fs::write(self.path(relative), text.replace(from, to)).unwrap();
    }

    /// Gives every home this `federation.toml`.
    pub fn distribute(&self, relative: &str) {
        let text = fs::read(self.path(relative)).unwrap();
        for home in self.list("f") {
            fs::write(self.path(&format!("f/{home}/federation.toml")), &text).unwrap();
        }
    }

    /// Builds a call of the binary. The line is split at spaces until the SQL begins, which is one argument.
    pub fn command(&self, line: &str) -> Command {
        let sql_start = ["SET ", "EXPLAIN ", "SELECT "].iter().filter_map(|word| line.find(word)).min();
        let (words, sql) = line.split_at(sql_start.unwrap_or(line.len()));
        let mut command = Command::new(BINARY);
        command.args(words.split_whitespace());
        if !sql.is_empty() {
            command.arg(sql);
        }
        command.current_dir(self.folder.path()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).spawn().unwrap()
    }

    pub fn call(&self, line: &str) -> Outcome {
        Outcome::of(self.spawn(line))
    }

    /// Uploads CSV rows, which have no header. The name in `owner` may be followed by options.
    pub fn upload(&self, owner: &str, table: &str, rows: &str) -> Outcome {
        let header = if table == "people" { "id,name" } else { "person,cost" };
        let file = owner.replace(' ', "") + ".csv";
        fs::write(self.path(&file), format!("{header}\n{rows}\n")).unwrap();
        self.call(&format!("upload --home f/{owner} {table} {file}"))
    }

    pub fn query(&self, sql: &str) -> Outcome {
        self.call(&format!("query --home f/study --format csv {sql}"))
    }

    /// Returns the last row of the answer.
    #[track_caller]
    pub fn row(&self, sql: &str) -> String {
        self.query(sql).ok().lines().last().unwrap().into()
    }

    pub fn jobs(&self, member: &str) -> Vec<Value> {
        self.call(&format!("jobs --home f/{member} --format json")).json().as_array().unwrap().clone()
    }

    /// Waits until the study has a job in this state, and returns its id.
    pub fn job_that_is(&self, state: &str) -> String {
        let mut found = None;
        eventually(&format!("a job is {state}"), || {
            found = self.jobs("study").into_iter().find(|job| job["state"] == state);
            found.is_some()
        });
        found.unwrap()["id"].as_str().unwrap().into()
    }

    pub fn start_as(&mut self, name: &str, mut command: Command) {
        let log = File::options().create(true).append(true).open(self.path(&format!("{name}.log"))).unwrap();
        self.processes.insert(name.into(), command.stdout(Stdio::null()).stderr(log).spawn().unwrap());
    }

    pub fn start_with(&mut self, name: &str, options: &str) {
        let verb = if name.contains("dealer") { "dealer" } else { "party" };
        self.start_as(name, self.command(&format!("{verb} --home f/{name} {options}")));
    }

    /// Starts the parties that are not running, and waits until all agree.
    pub fn start(&mut self) {
        for name in self.list("f") {
            if name.starts_with("party") && !self.processes.contains_key(&name) {
                self.start_with(&name, "");
            }
        }
        eventually("the parties are up", || self.call("status --home f/study").status == Some(0));
    }

    pub fn kill(&mut self, name: &str) {
        let mut process = self.processes.remove(name).unwrap();
        _ = process.kill();
        process.wait().unwrap();
    }

    pub fn kill_all(&mut self) {
        let names = Vec::from_iter(self.processes.keys().cloned());
        for name in &names {
            self.kill(name);
        }
    }

    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.path(&format!("{name}.log"))).unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for name in self.processes.keys() {
                let log = self.log(name);
                let tail_start = log.floor_char_boundary(log.len().saturating_sub(1500));
                eprintln!("--- {name}\n{}", &log[tail_start..]);
            }
        }
        self.kill_all();
    }
}
