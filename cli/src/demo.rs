//! `demo`: a noisy pay-gap study of three made-up employers, with a tap on one party's links.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use clap::Args;
use orq_catalog::Value;
use orq_engine::{Answer, Engine, Event, Options};
use orq_error::lock;
use orq_net::Tapped;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::failure::{Failure, Result};
use crate::output::{counted, headings, print, sized, tell};

const SCHEMA: &str = "\
CREATE TABLE payroll (
  id     INTEGER     PRIMARY KEY CHECK (id BETWEEN 0 AND 99999),
  role   VARCHAR(12) NOT NULL CHECK (role IN ('assistant', 'engineer', 'manager', 'director')),
  gender VARCHAR(5)  NOT NULL CHECK (gender IN ('woman', 'man')),
  salary INTEGER     NOT NULL CHECK (salary BETWEEN 0 AND 250000)
);";

const POLICY: &str = r#"[[grant]]
columns = ["payroll.role", "payroll.gender", "payroll.salary"]
to = ["*"]
uses = ["filter", "group", "avg"]

[[noise]]
table = "payroll"
person = "id"
epsilon = 1
budget = 3"#;

const QUERY: &str = "\
SELECT role, people, round(women) AS women, round(men) AS men, round(100 * (men - women) / men, 1) AS gap_percent
FROM (SELECT role, count(*) AS people,
             avg(salary) FILTER (WHERE gender = 'woman') AS women,
             avg(salary) FILTER (WHERE gender = 'man') AS men
      FROM payroll GROUP BY role) roles
ORDER BY gap_percent DESC;";

#[derive(Args)]
pub struct DemoArgs {
    /// Run nothing, and write the study's schema, policy, query and rows to this new folder
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
}

struct Employer {
    name: &'static str,
    people: usize,
}

const EMPLOYERS: [Employer; 3] = [
    Employer { name: "bank", people: 4200 },
    Employer { name: "hospital", people: 6100 },
    Employer { name: "studio", people: 1700 },
];

struct Role {
    name: &'static str,
    staff_percent: usize,
    usual_salary: i64,
    /// Women in this role get this much less than men.
    gap_percent: i64,
}

const ROLES: [Role; 4] = [
    Role { name: "assistant", staff_percent: 45, usual_salary: 38_000, gap_percent: 2 },
    Role { name: "engineer", staff_percent: 35, usual_salary: 72_000, gap_percent: 6 },
    Role { name: "manager", staff_percent: 15, usual_salary: 96_000, gap_percent: 11 },
    Role { name: "director", staff_percent: 5, usual_salary: 170_000, gap_percent: 17 },
];

/// Owners send this party whole vectors, where the first gets only seeds.
const WATCHED: usize = 2;
const SHOWN_BYTES: usize = 32;

/// What the watched party received.
#[derive(Clone, Default)]
struct View {
    longest_from_owners: Vec<u8>,
    longest_from_parties: Vec<u8>,
    bytes: u64,
    set_bits: u64,
}

pub fn main(args: DemoArgs) -> Result {
    let payrolls = Vec::from_iter((0..).zip(EMPLOYERS).map(|(seed, employer)| payroll(seed, employer.people)));
    if let Some(folder) = args.write {
        let unwritable = |why| Failure::invalid(format!("cannot write {}: {why}", folder.display()));
        write_files(&folder, &payrolls).map_err(unwritable)?;
        tell(format!("wrote the study to {}", folder.display()));
        return Ok(());
    }
    print(
        "Three employers want to know their sector's pay gap, but none may show its payroll. The data is made up.\n\n",
    )?;
    for (Employer { name, people }, rows) in EMPLOYERS.iter().zip(&payrolls) {
        let first = joined(&rows[0], ", ");
        print(&format!("  the {name:<8} holds {} such as  {first}\n", counted(*people, "row")))?;
    }
    print(&format!("\nThey agree on a schema:\n\n{}\n", indented(SCHEMA)))?;
    print(&format!("Each signs a policy that allows only noisy answers, within a budget:\n\n{}\n", indented(POLICY)))?;
    print(&format!("An analyst asks:\n\n{}\n", indented(QUERY)))?;

    let Study { answer, notes, view } = study(&payrolls)?;
    let stats = &answer.stats;
    let table = orq_export::table(&headings(&answer), &answer.rows);
    print(&format!(
        "Each employer splits its rows into random shares. Three parties compute on those, and draw noise that none \
         of\nthem knows. Only the analyst can put the result together:\n\n{}{}\nThat took {:.2} seconds and {}, and each party sent about {}.\n\n",
        indented(&table),
        indented(&notes),
        stats.seconds,
        counted(stats.rounds as usize, "round"),
        sized(stats.bytes_sent[WATCHED]),
    ))?;
    print(&format!("This is what party {WATCHED} received in place of salaries:\n\n{}\n", view.describe()))?;

    let Study { answer, view, .. } = study(&payrolls)?;
    let table = orq_export::table(&headings(&answer), &answer.rows);
    print(&format!("The same rows, shared anew, get other noise:\n\n{}\n{}\n", indented(&table), view.describe()))?;
    print(
        "Here one process plays every role. For your own files, see `orq-sql infer --help` and `orq-sql run --help`.\n",
    )
}

fn payroll(seed: u64, people: usize) -> Vec<Vec<Value>> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let roles = Vec::from_iter(ROLES.iter().flat_map(|role| std::iter::repeat_n(role, role.staff_percent)));
    let mut rows = Vec::new();
    for number in 0..people as i64 {
        let role = roles[random.random_range(0..roles.len())];
        let (gender, percent) = if random.random_bool(0.5) { ("woman", 100 - role.gap_percent) } else { ("man", 100) };
        let salary = random.random_range(role.usual_salary * 3 / 4..=role.usual_salary * 5 / 4) * percent / 100;
        let id = seed as i64 * 10_000 + number;
        rows.push(vec![id.into(), role.name.into(), gender.into(), salary.into()]);
    }
    rows
}

fn write_files(folder: &Path, payrolls: &[Vec<Vec<Value>>]) -> std::io::Result<()> {
    fs::create_dir(folder)?;
    fs::create_dir(folder.join("payroll"))?;
    for (name, text) in [("schema.sql", SCHEMA), ("policy.toml", POLICY), ("query.sql", QUERY)] {
        fs::write(folder.join(name), format!("{text}\n"))?;
    }
    for (employer, rows) in EMPLOYERS.iter().zip(payrolls) {
        let lines = String::from_iter(rows.iter().map(|row| joined(row, ",") + "\n"));
        fs::write(folder.join(format!("payroll/{}.csv", employer.name)), format!("id,role,gender,salary\n{lines}"))?;
    }
    Ok(())
}

fn joined(row: &[Value], separator: &str) -> String {
    Vec::from_iter(row.iter().map(ToString::to_string)).join(separator)
}

/// One run of the query.
struct Study {
    answer: Answer,
    notes: String,
    view: View,
}

fn study(payrolls: &[Vec<Vec<Value>>]) -> Result<Study> {
    let mut options = Options::default();
    options.policy = Some(POLICY.to_owned());
    let parties = options.protocol.members();
    let view = Arc::new(Mutex::new(View::default()));
    let tapped = view.clone();
    let tap = move |sent: Tapped<'_>| {
        // The first lane has the members' public announcements, which hold no share.
        if sent.to == WATCHED && (sent.stream.shard, sent.stream.lane) != (0, 0) {
            lock(&tapped).record(sent.from < parties, sent.message);
        }
    };
    let mut engine = Engine::new(SCHEMA, options)?;
    engine.over(orq_net::memory_with_tap(parties + 1, Arc::new(tap)));
    for (employer, rows) in EMPLOYERS.iter().zip(payrolls) {
        engine.add_rows("payroll", employer.name, rows)?;
    }
    let notes = Arc::new(Mutex::new(String::new()));
    let heard = notes.clone();
    engine.on_event(move |event| {
        if let Event::Note(note) = event {
            *lock(&heard) += &format!("note: {note}\n");
        }
    });
    let answer = engine.run(QUERY)?.remove(0);
    let notes = lock(&notes).clone();
    let view = lock(&view).clone();
    Ok(Study { answer, notes, view })
}

impl View {
    fn record(&mut self, from_party: bool, message: &[u8]) {
        self.bytes += message.len() as u64;
        self.set_bits += message.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>();
        let longest = if from_party { &mut self.longest_from_parties } else { &mut self.longest_from_owners };
        if message.len() > longest.len() {
            *longest = message.to_vec();
        }
    }

    fn describe(&self) -> String {
        let hex = |message: &[u8]| {
            String::from_iter(
                message.iter().skip(message.len() / 2).take(SHOWN_BYTES).map(|byte| format!("{byte:02x}")),
            )
        };
        format!(
            "  from an employer    ...{}...\n  from another party  ...{}...\n  in all              {}, with {:.1}% of \
             the bits set\n",
            hex(&self.longest_from_owners),
            hex(&self.longest_from_parties),
            sized(self.bytes),
            self.set_bits as f64 * 12.5 / self.bytes as f64,
        )
    }
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect()
}
