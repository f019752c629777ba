//! One member's part in a call: announcing, planning, sharing, computing and delivering.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use orq_catalog::{Schema, TableData};
use orq_mpc::{Counters, InputCheck, SharedInput};
use orq_net::{StreamId, framed_length};
use orq_planner::{Context, Ending, Plan, TableRead};
use orq_policy::{Governance, Owner};
use orq_runtime::{Stopwatch, collect, execute, measured, pieces, repeated_key, share, with_context};
use serde::{Deserialize, Serialize};

use super::Member;
use super::holdings::{Holdings, Part};
use super::meeting::{Circle, Meeting, digest};
use crate::owners::parse_policy;
use crate::script::{Task, parse, tasks};
use crate::{Answer, Error, ErrorKind, Event, Result, Stats, Value};

/// What a member tells all others as a call begins.
#[derive(Clone, Serialize, Deserialize)]
struct Announcement {
    /// Of its [`Holdings`].
    call: u64,
    /// For each table, the rows of its part and how often that has been set.
    parts: Vec<Option<(u32, u64)>>,
    policy: Option<String>,
    stored: Vec<[u8; 32]>,
}

/// What a party or the dealer tells the analyst of a run.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Effort {
    counters: [u64; 4],
    batches: Vec<(u64, f64)>,
}

impl Effort {
    fn of(Counters { bytes_sent, rounds, and_gates, multiplications }: Counters, batches: Vec<(u64, f64)>) -> Effort {
        Effort { counters: [bytes_sent, rounds, and_gates, multiplications], batches }
    }

    /// They are another's word, so they are cut to where no sum of them overflows.
    fn counters(&self) -> Counters {
        let [bytes_sent, rounds, and_gates, multiplications] = self.counters.map(|figure| figure.min(1 << 56));
        Counters { bytes_sent, rounds, and_gates, multiplications }
    }
}

struct Call<'a, 'm> {
    meeting: &'a mut Meeting<'m>,
    circle: &'m Circle,
    schema: &'a Schema,
    sql: &'a str,
    own: &'a [Option<(Arc<TableData>, u64)>],
    holdings: &'a mut Holdings,
}

impl Member {
    /// Where it `only_explains`, every member is handed the explanations.
    pub(super) fn call(
        &mut self,
        sql: Result<Cow<'_, str>>,
        only_explains: bool,
        take: &mut dyn FnMut(Answer) -> Result<()>,
    ) -> Result<()> {
        self.calls += 1;
        self.circle.canceller.reset();
        // After a failure the parties may hold different things, so nothing is kept.
        let (mut holdings, number) = (std::mem::take(&mut self.holdings), self.calls);
        // A fault in a result is the analyst's secret, and so is what it makes of one. The script goes on without it.
        let mut secret = Ok(());
        let options = Meeting::hold(&self.circle, number, |meeting| {
            let sql = sql?;
            meeting.agree("SQL", digest(&(&sql, only_explains)))?;
            meeting.agree("options", digest(&format!("{:?}", self.options)))?;
            let mut call = Call {
                meeting,
                circle: &self.circle,
                schema: &self.schema,
                sql: &sql,
                own: &self.own,
                holdings: &mut holdings,
            };
            let (governance, script) = (call.announce(number, &self.policy)?, parse(&sql, &self.functions)?);
            let (tasks, options) = tasks(&self.schema, (&script, &sql), &self.options, governance)?;
            for mut task in tasks {
                (task.runs, task.explains) =
                    (task.runs && (task.explains || !only_explains), task.explains || only_explains);
                if let Some(answer) = call.answer(&task, only_explains)?.filter(|_| secret.is_ok()) {
                    secret = answer.and_then(&mut *take);
                }
            }
            // Nobody returns before its peers have done their part.
            call.meeting.agree("end of the script", [0; 32]).map(|()| options)
        })?;
        self.holdings = Holdings { call: number, ..holdings };
        if !only_explains {
            self.options = options;
        }
        secret
    }
}

impl Call<'_, '_> {
    /// Brings the holdings in line with what all members say, and gives their policies if any has one.
    fn announce(&mut self, number: u64, policy: &Option<String>) -> Result<Option<Governance>> {
        let (Circle { scheme, names, analyst, .. }, tables) = (self.circle, self.schema.tables.len());
        let size = |(data, changes): &(Arc<TableData>, u64)| (u32::try_from(data.rows).unwrap_or(u32::MAX), *changes);
        let parts = self.own.iter().map(|part| part.as_ref().map(size)).collect();
        let own =
            Announcement { call: self.holdings.call, parts, policy: policy.clone(), stored: self.holdings.offered() };
        let all = self.meeting.gather(&own)?;
        self.meeting.agree("members' tables and policies", digest(&all))?;
        if let Some(member) = all.iter().position(|it| it.parts.len() != tables) {
            return Err(self.meeting.malformed(member));
        } else if all.iter().any(|it| it.call != own.call) {
            *self.holdings = Holdings::default();
        } else {
            self.holdings.keep_common(all[..scheme.parties()].iter().map(|it| &it.stored[..]));
        }
        let parts_of = |table: usize| {
            let part = |(owner, it): (usize, &Announcement)| {
                it.parts[table].map(|(rows, changes)| Part { owner, rows: rows as usize, changes })
            };
            all.iter().enumerate().filter_map(part).collect()
        };
        self.holdings.update(number, (0..tables).map(parts_of).collect());
        if let Some(table) = self.holdings.sizes().iter().position(|size| size.rows > orq_cost::MAX_ROWS) {
            let message =
                format!("{} is over the limit of {} rows", self.schema.tables[table].name, orq_cost::MAX_ROWS);
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let owner = |(name, it): (&String, &Announcement)| {
            let policy = parse_policy(it.policy.as_deref().unwrap_or_default(), self.schema)?;
            let tables = (0..tables).filter(|&table| it.parts[table].is_some()).collect();
            Ok(Owner { approves: it.policy.is_none(), ..Owner::new(name, tables, policy) })
        };
        let owners = || names.iter().zip(&all).map(owner).collect::<Result<_>>();
        let governance = || Ok(Governance { analyst: names[*analyst].clone(), owners: owners()? });
        all.iter().any(|it| it.policy.is_some()).then(governance).transpose()
    }

    /// Makes a plan, and goes on only if every peer has made the same.
    fn plan(&self, task: &Task<'_>, plan: impl FnOnce(&Context<'_>) -> Result<Plan>) -> Result<Plan> {
        let is_stored = |name: &_| self.holdings.stored.contains(name);
        let plan = with_context(self.circle.scheme, &task.options, &self.holdings.sizes(), &is_stored, plan)?;
        self.meeting.agree("plan", plan.digest()).map(|()| plan)
    }

    /// What this member is to be handed, if anything.
    fn answer(&mut self, task: &Task<'_>, is_for_all: bool) -> Result<Option<Result<Answer>>> {
        let (Circle { me, analyst, listener, .. }, stopwatch, mut stats) =
            (self.circle, Stopwatch::start(), Stats::default());
        let mut plan = self.plan(task, |context| {
            let mut plan = task.prepared.plan(context).map_err(|error| Error::in_sql(&error, self.sql))?;
            task.explains.then(|| task.prepared.advise(&mut plan, context));
            Ok(plan)
        })?;
        if task.runs {
            task.prepared.verdict.notices.iter().for_each(|notice| listener.tell(Event::Note(notice.clone())));
            task.prepared.reads.iter().try_for_each(|read| self.make_ready(read, task, &mut stats))?;
            if let Some((efforts, rows)) = self.run(&plan, &mut stats)? {
                stopwatch.add_to(&mut stats);
                stats.input_rows = plan.explanation.input_rows();
                if !task.explains {
                    return Ok(Some(rows.map(|rows| Answer::of_query(&plan, rows, stats))));
                }
                let batches =
                    Vec::from_iter(efforts.iter().take(self.circle.scheme.parties()).map(|it| &it.batches[..]));
                plan.explanation.set_measured(measured(&stats, &batches));
                return Ok(Some(rows.map(|_| Answer::of_explanation(plan.explanation, stats))));
            }
        }
        Ok((is_for_all || me == analyst).then(|| Ok(Answer::of_explanation(plan.explanation, stats))))
    }

    /// Has the columns shared that the parties lack, and the keys checked across the table's parts.
    fn make_ready(
        &mut self,
        &TableRead { table: place, ref columns }: &TableRead,
        task: &Task<'_>,
        stats: &mut Stats,
    ) -> Result<()> {
        let (table, held) = (&self.schema.tables[place], &self.holdings.tables[place]);
        let checks_keys = !held.are_keys_checked && held.parts.len() > 1 && !table.keys.is_empty();
        let keys = table.keys.iter().flatten().filter(|_| checks_keys);
        let lacking = BTreeSet::from_iter(columns.iter().chain(keys).copied().filter(|it| !held.shared.contains(it)));
        if !lacking.is_empty() {
            stats.sharing_bytes += self.share(place, &lacking)?;
        }
        if checks_keys {
            let plan = |context: &Context<'_>| {
                orq_planner::plan_key_check(self.schema, place, context).map_err(|error| Error::in_sql(&error, ""))
            };
            let plan = self.plan(task, plan)?;
            let Computed { effort, verdicts, .. } = self.compute(&plan)?;
            repeated_key(table, &verdicts).map_or(Ok(()), Err)?;
            self.report(effort, stats)?;
        }
        let held = &mut self.holdings.tables[place];
        held.shared.extend(lacking);
        held.are_keys_checked = true;
        Ok(())
    }

    /// Each owner sends in its turn. Gives the bytes that all sent.
    fn share(&mut self, place: usize, columns: &BTreeSet<usize>) -> Result<u64> {
        let (&Circle { scheme, me, .. }, table) = (self.circle, &self.schema.tables[place]);
        let (mut stream, mut check, mut sent) = (self.meeting.stream(), InputCheck::new(scheme, me), 0);
        for (part, &Part { owner, rows, .. }) in self.holdings.tables[place].parts.iter().enumerate() {
            for piece in pieces(table, columns.iter().copied(), false) {
                let (form, mut mine) = (piece.form(table), None);
                let length = |party| SharedInput::byte_length(scheme, party, rows, form).unwrap_or(0);
                sent += (0..scheme.parties())
                    .filter(|&party| party != owner)
                    .map(|party| framed_length(length(party)))
                    .sum::<u64>();
                if let Some((data, _)) = self.own[place].as_ref().filter(|_| owner == me) {
                    for (party, input) in share(scheme, data, piece, rows)?.into_iter().enumerate() {
                        if party == me { mine = Some(input) } else { stream.send(party, input.into_bytes())? }
                    }
                } else if self.circle.is_party() {
                    mine = Some(SharedInput::from_bytes(scheme, me, rows, form, stream.receive(owner, length(me))?)?);
                }
                if let Some(input) = mine {
                    check.add(&input);
                    self.holdings.store.insert(place, part, piece, input);
                }
            }
        }
        self.circle.is_party().then(|| check.finish(&mut stream)).transpose()?;
        Ok(sent)
    }

    /// A party's or the dealer's side of a plan.
    fn compute(&mut self, plan: &Plan) -> Result<Computed> {
        let (&Circle { scheme, me, ref wires, .. }, stream) = (self.circle, self.meeting.protocol_stream()?);
        let names = plan.program.live_nodes().filter_map(|id| plan.program.stored_name(id));
        self.holdings.stored.extend(names);
        if !self.circle.is_party() {
            let counters = (scheme.dealer() == Some(me)).then(|| scheme.deal(stream)).transpose()?;
            return Ok(Computed {
                effort: Effort::of(counters.unwrap_or_default(), Vec::new()),
                ..Computed::default()
            });
        }
        let (mut outbox, mut protocol) = (wires.outbox.stream(stream.id()), scheme.start(stream)?);
        let execution = execute(plan, &mut *protocol, &self.holdings.store, wires.outbox.me(), &*self.meeting)?;
        let delivers = plan.program.ending == Ending::Deliver;
        let share = delivers.then(|| outbox.receive_at_most(me, share_bytes(plan))).transpose()?.unwrap_or_default();
        Ok(Computed { effort: Effort::of(protocol.counters(), execution.batches), verdicts: execution.verdicts, share })
    }

    /// Gives the analyst the efforts of the parties and the dealer, and counts them.
    fn report(&self, own: Effort, stats: &mut Stats) -> Result<Vec<Effort>> {
        let (&Circle { scheme, me, analyst, .. }, meeting) = (self.circle, &*self.meeting);
        // The dealer may have no link to the analyst, so party 0 speaks for it.
        let mut told = vec![own];
        match scheme.dealer() {
            Some(dealer) if me == dealer => meeting.send(0, &told[0])?,
            Some(dealer) if me == 0 => told.push(meeting.receive(dealer)?),
            _ => {}
        }
        if me != analyst {
            return self.circle.is_party().then(|| meeting.send(analyst, &told)).transpose().map(|_| Vec::new());
        }
        let mut efforts = vec![Effort::default(); scheme.members()];
        for party in 0..scheme.parties() {
            let told: Vec<Effort> = if party == me { told.clone() } else { meeting.receive(party)? };
            let speaks_for = [party].into_iter().chain(scheme.dealer().filter(|_| party == 0));
            speaks_for.zip(told).for_each(|(member, effort)| efforts[member] = effort);
        }
        stats.count_job(&Vec::from_iter(efforts.iter().map(Effort::counters)));
        Ok(efforts)
    }

    /// At the analyst, gives the efforts, and the rows or the fault that the result holds.
    fn run(&mut self, plan: &Plan, stats: &mut Stats) -> Result<Option<(Vec<Effort>, Result<Rows>)>> {
        let (&Circle { scheme, me, analyst, .. }, Computed { effort, mut share, .. }) =
            (self.circle, self.compute(plan)?);
        let (efforts, mut stream) = (self.report(effort, stats)?, self.meeting.stream());
        if me != analyst {
            return Ok(self.circle.is_party().then(|| stream.send(analyst, share)).transpose().map(|_| None)?);
        }
        // The shares are played to the protocol's collector as if the parties were sending them.
        let (meshes, id) = (orq_net::memory(scheme.members() + 1), StreamId { job: 0, shard: 0, lane: 0 });
        for (party, mesh) in meshes.iter().enumerate().take(scheme.parties()) {
            let share = if party == me {
                std::mem::take(&mut share)
            } else {
                stream.receive_at_most(party, share_bytes(plan))?
            };
            mesh.stream(id).send(scheme.members(), share)?;
        }
        match collect(scheme, &plan.delivery, &mut meshes[scheme.members()].stream(id)) {
            Err(error) if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Cheating) => Err(error),
            rows => Ok(Some((efforts, rows))),
        }
    }
}

type Rows = Vec<Vec<Value>>;

#[derive(Default)]
struct Computed {
    effort: Effort,
    /// For a check of keys.
    verdicts: Vec<bool>,
    /// Of a result.
    share: Vec<u8>,
}

/// A party's share of a result is one message of this length.
fn share_bytes(plan: &Plan) -> usize {
    plan.delivery.secret_planes().map(|(_, rows)| rows.div_ceil(8)).sum()
}
