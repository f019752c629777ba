//! One member's part in a call: announcing, planning, sharing, computing and delivering.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use orq_catalog::{Schema, TableData};
use orq_mpc::{Counters, InputCheck, SharedInput};
use orq_net::framed_length;
use orq_planner::{Context, Ending, Plan, TableRead};
use orq_policy::{Governance, Owner};
use orq_runtime::{Stopwatch, execute, pieces, repeated_key, share, with_context};
use serde::{Deserialize, Serialize};

use super::Member;
use super::holdings::{Holdings, Part};
use super::meeting::{Circle, Meeting, digest};
use super::result::{self, Delivered, Unread, share_bytes};
use super::settings::Settings;
use crate::owners::parse_policy;
use crate::script::{Task, parse, tasks};
use crate::{Answer, Error, ErrorKind, Event, Result, Stats};

/// Each collision tells an owner that another has one of its keys.
const MAX_KEY_COLLISIONS: u32 = 10;

/// What a member tells all others as a call begins.
#[derive(Clone, Serialize, Deserialize)]
struct Announcement {
    /// Of its [`Holdings`].
    call: u64,
    /// The call that left its [`Settings`].
    settled: u64,
    collisions: u32,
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
    collisions: &'a mut u32,
    memory_limit: u64,
    /// What this member is to be handed.
    unread: Vec<Unread>,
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
        let (options, unread) = Meeting::hold(&self.circle, number, |meeting| {
            let sql = sql?;
            meeting.agree("SQL", digest(&(&sql, only_explains)))?;
            let mut call = Call {
                meeting,
                circle: &self.circle,
                schema: &self.schema,
                sql: &sql,
                own: &self.own,
                holdings: &mut holdings,
                collisions: &mut self.collisions,
                memory_limit: self.memory_limit,
                unread: Vec::new(),
            };
            let governance = call.announce(number, &self.policy, &mut self.settings)?;
            call.meeting.agree("options", digest(&format!("{:?}", self.settings.options())))?;
            let script = parse(&sql, &self.functions)?;
            let (tasks, options) = tasks(&self.schema, (&script, &sql), self.settings.options(), governance)?;
            for mut task in tasks {
                (task.runs, task.explains) =
                    (task.runs && (task.explains || !only_explains), task.explains || only_explains);
                call.answer(&task, only_explains)?;
            }
            // Nobody returns before its peers have done their part.
            call.meeting.agree("end of the script", [0; 32]).map(|()| (options, call.unread))
        })?;
        self.holdings = Holdings { call: number, ..holdings };
        if !only_explains {
            self.settings.advance(number, options);
        }
        // From here on nothing may change what the peers see.
        unread.into_iter().try_for_each(|unread| take(unread.read(self.circle.scheme)?))
    }
}

impl Call<'_, '_> {
    /// Brings the holdings and settings in line with what all members say, and gives their policies if any has one.
    fn announce(
        &mut self,
        number: u64,
        policy: &Option<String>,
        settings: &mut Settings,
    ) -> Result<Option<Governance>> {
        let (Circle { scheme, names, analyst, .. }, tables) = (self.circle, self.schema.tables.len());
        let size = |(data, changes): &(Arc<TableData>, u64)| (u32::try_from(data.rows).unwrap_or(u32::MAX), *changes);
        let parts = self.own.iter().map(|part| part.as_ref().map(size)).collect();
        let own = Announcement {
            call: self.holdings.call,
            settled: settings.call(),
            collisions: *self.collisions,
            parts,
            policy: policy.clone(),
            stored: self.holdings.offered(),
        };
        let all = self.meeting.gather(&own)?;
        self.meeting.agree("members' tables and policies", digest(&all))?;
        settings.level_with(all.iter().map(|it| it.settled));
        // Only parties see a verdict, and a cancel may have kept it from some of them.
        *self.collisions = all[..scheme.parties()].iter().map(|it| it.collisions).fold(*self.collisions, u32::max);
        let mut adders = (0..all.len()).filter(|&member| all[member].parts.iter().any(Option::is_some));
        adders.try_for_each(|member| self.circle.check_owner(member))?;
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

    /// Refuses a plan of the task that this member has no room for. That comes before the members agree on the plan,
    /// so no owner has begun to send.
    fn check_memory(&self, what: &str, task: &Task<'_>, plan: &Plan) -> Result<()> {
        let &Circle { scheme, me, analyst, .. } = self.circle;
        let kept = self.unread.iter().filter(|it| it.delivered.is_some()).map(|it| &it.plan);
        let coming = (me == analyst && plan.program.ending == Ending::Deliver).then_some(plan);
        let shares = || self.holdings.memory((scheme, me), self.schema, &task.prepared.reads);
        let needed = (kept.chain(coming).map(|plan| result::memory(scheme, plan)))
            .chain((me < scheme.members()).then(|| plan.memory()))
            .chain(self.circle.is_party().then(shares))
            .fold(0, u64::saturating_add);
        if needed > self.memory_limit {
            let message = format!("{what} needs {needed} bytes of memory, and `memory_limit` is {}", self.memory_limit);
            return Err(Error::new(ErrorKind::Refused, message));
        }
        Ok(())
    }

    /// Plans the task, runs it if it is to run, and keeps what this member is to be handed.
    fn answer(&mut self, task: &Task<'_>, is_for_all: bool) -> Result<()> {
        let (Circle { me, analyst, listener, .. }, stopwatch, mut stats) =
            (self.circle, Stopwatch::start(), Stats::default());
        let plan = self.plan(task, |context| {
            let mut plan = task.prepared.plan(context).map_err(|error| Error::in_sql(&error, self.sql))?;
            task.explains.then(|| task.prepared.advise(&mut plan, context));
            task.runs.then(|| self.check_memory("this query", task, &plan)).transpose()?;
            Ok(plan)
        })?;
        let mut delivered = None;
        if task.runs {
            task.prepared.verdict.notices.iter().for_each(|notice| listener.tell(Event::Note(notice.clone())));
            task.prepared.reads.iter().try_for_each(|read| self.make_ready(read, task, &mut stats))?;
            delivered = self.run(&plan, &mut stats)?;
            stopwatch.add_to(&mut stats);
            stats.input_rows = plan.explanation.input_rows();
        }
        self.unread.extend((is_for_all || me == analyst).then_some(Unread {
            plan,
            explains: task.explains,
            stats,
            delivered,
        }));
        Ok(())
    }

    fn plan_key_check(&self, place: usize, task: &Task<'_>) -> Result<Plan> {
        if *self.collisions >= MAX_KEY_COLLISIONS {
            let message = format!(
                "the owners' keys have collided {MAX_KEY_COLLISIONS} times, and each time tells something of them: to \
                 check those of {}, the members must join again",
                self.schema.tables[place].name
            );
            return Err(Error::new(ErrorKind::Refused, message));
        }
        self.plan(task, |context| {
            let plan =
                orq_planner::plan_key_check(self.schema, place, context).map_err(|error| Error::in_sql(&error, ""))?;
            self.check_memory("checking the keys", task, &plan).map(|()| plan)
        })
    }

    /// Has the columns shared that the parties lack, and the keys checked across the table's parts.
    fn make_ready(
        &mut self,
        &TableRead { table: place, ref columns }: &TableRead,
        task: &Task<'_>,
        stats: &mut Stats,
    ) -> Result<()> {
        let (table, held) = (&self.schema.tables[place], &self.holdings.tables[place]);
        let check = held.needs_key_check(table).then(|| self.plan_key_check(place, task)).transpose()?;
        let lacking = held.lacking(table, columns);
        if !lacking.is_empty() {
            stats.sharing_bytes += self.share(place, &lacking)?;
        }
        if let Some(plan) = check {
            let Computed { effort, verdicts, .. } = self.compute(&plan)?;
            if let Some(collision) = repeated_key(table, &verdicts) {
                *self.collisions += 1;
                return Err(collision);
            }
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

    /// At the analyst, gives what the parties have sent.
    fn run(&mut self, plan: &Plan, stats: &mut Stats) -> Result<Option<Delivered>> {
        let (&Circle { scheme, me, analyst, .. }, Computed { effort, mut share, .. }) =
            (self.circle, self.compute(plan)?);
        let (efforts, mut stream) = (self.report(effort, stats)?, self.meeting.stream());
        if me != analyst {
            return Ok(self.circle.is_party().then(|| stream.send(analyst, share)).transpose().map(|_| None)?);
        }
        let share_of = |party| match party == me {
            true => Ok(std::mem::take(&mut share)),
            false => Ok(stream.receive_at_most(party, share_bytes(plan))?),
        };
        let shares = (0..scheme.parties()).map(share_of).collect::<Result<_>>()?;
        let batches = efforts.into_iter().take(scheme.parties()).map(|it| it.batches).collect();
        Ok(Some(Delivered { shares, batches }))
    }
}

#[derive(Default)]
struct Computed {
    effort: Effort,
    /// For a check of keys.
    verdicts: Vec<bool>,
    /// Of a result.
    share: Vec<u8>,
}
