//! `demo`: a pay-gap study of three made-up employers, with a tap on one party's links.

use std::sync::{Arc, Mutex, PoisonError};

use orq_catalog::Value;
use orq_engine::{Answer, Engine, Options};
use orq_net::Tapped;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::failure::Result;
use crate::output::{counted, headings, print, sized};

const SCHEMA: &str = "\
CREATE TABLE payroll (
  role   VARCHAR(12) NOT NULL CHECK (role IN ('assistant', 'engineer', 'manager', 'director')),
  gender VARCHAR(5)  NOT NULL CHECK (gender IN ('woman', 'man')),
  salary INTEGER     NOT NULL CHECK (salary BETWEEN 0 AND 500000)
);";

const QUERY: &str = "\
SELECT role, people, round(women) AS women, round(men) AS men, round(100 * (men - women) / men, 1) AS gap_percent
FROM (SELECT role, count(*) AS people,
             avg(salary) FILTER (WHERE gender = 'woman') AS women,
             avg(salary) FILTER (WHERE gender = 'man') AS men
      FROM payroll GROUP BY role) roles
ORDER BY gap_percent DESC;";

const EMPLOYERS: [(&str, usize); 3] = [("a bank", 4200), ("a hospital", 6100), ("a software firm", 1700)];

/// Each role with its share of staff in percent, its usual salary, and the percent that women get less.
const ROLES: [(&str, i64, i64, i64); 4] = [
    ("assistant", 45, 38_000, 2),
    ("engineer", 35, 72_000, 6),
    ("manager", 15, 96_000, 11),
    ("director", 5, 170_000, 17),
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
    ones: u64,
}

pub fn main() -> Result {
    let payrolls = Vec::from_iter((0..).zip(EMPLOYERS).map(|(seed, (_, people))| payroll(seed, people)));
    print(
        "Three employers want to know their sector's pay gap, but none may show its payroll. The data is made up.\n\n",
    )?;
    for ((name, people), rows) in EMPLOYERS.iter().zip(&payrolls) {
        let first = Vec::from_iter(rows[0].iter().map(ToString::to_string)).join(", ");
        print(&format!("  {name:<16} holds {} such as  {first}\n", counted(*people, "row")))?;
    }
    print(&format!("\nThey agree on a schema and a query:\n\n{}\n{}\n", indented(SCHEMA), indented(QUERY)))?;

    let (answer, view) = study(&payrolls)?;
    let stats = &answer.stats;
    let table = orq_export::table(&headings(&answer), &answer.rows);
    print(&format!(
        "Each employer splits its rows into random shares. Three parties compute on those, and only the analyst can \
         put\nthe result together:\n\n{}\nThat took {:.2} seconds and {}, and each party sent about {}.\n\n",
        indented(&table),
        stats.seconds,
        counted(stats.rounds as usize, "round"),
        sized(stats.bytes_sent[WATCHED]),
    ))?;
    print(&format!("This is what party {WATCHED} received in place of salaries:\n\n{}\n", view.describe()))?;

    let (again, view) = study(&payrolls)?;
    let verdict = if again.rows == answer.rows { "the same answer" } else { "ANOTHER ANSWER" };
    print(&format!("The same rows, shared anew, give {verdict} from other noise:\n\n{}\n", view.describe()))?;
    print(
        "Here one process plays every role. For your own files, see `orq-sql infer --help` and `orq-sql run --help`.\n",
    )
}

fn payroll(seed: u64, people: usize) -> Vec<Vec<Value>> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let roles = Vec::from_iter(ROLES.iter().flat_map(|role| std::iter::repeat_n(role, role.1 as usize)));
    let person = |_| {
        let &(role, _, usual, gap) = roles[random.random_range(0..roles.len())];
        let (gender, percent) = if random.random_bool(0.5) { ("woman", 100 - gap) } else { ("man", 100) };
        let salary = random.random_range(usual * 3 / 4..=usual * 5 / 4) * percent / 100;
        vec![role.into(), gender.into(), salary.into()]
    };
    (0..people).map(person).collect()
}

fn study(payrolls: &[Vec<Vec<Value>>]) -> Result<(Answer, View)> {
    let options = Options::default();
    let parties = options.protocol.members();
    let view = Arc::new(Mutex::new(View::default()));
    let tapped = view.clone();
    let tap = move |sent: Tapped<'_>| {
        // The first lane has the members' public announcements, which hold no share.
        if sent.to == WATCHED && (sent.stream.shard, sent.stream.lane) != (0, 0) {
            tapped.lock().unwrap_or_else(PoisonError::into_inner).record(sent.from < parties, sent.message);
        }
    };
    let mut engine = Engine::new(SCHEMA, options)?;
    engine.over(orq_net::memory_with_tap(parties + 1, Arc::new(tap)));
    for ((employer, _), rows) in EMPLOYERS.iter().zip(payrolls) {
        engine.add_rows("payroll", employer, rows)?;
    }
    let answer = engine.run(QUERY)?.remove(0);
    Ok((answer, view.lock().unwrap_or_else(PoisonError::into_inner).clone()))
}

impl View {
    fn record(&mut self, from_party: bool, message: &[u8]) {
        self.bytes += message.len() as u64;
        self.ones += message.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>();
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
            self.ones as f64 * 12.5 / self.bytes as f64,
        )
    }
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
