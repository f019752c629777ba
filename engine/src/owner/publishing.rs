//! Owners publish their keys to each other, and each works out from them which of its rows the parties need.
//!
//! An owner publishes its rows' keys in their own order, which says nothing of its file. All that follows is the same
//! computation on public values at every owner, but for a secret side, which only looks the public keys up.

use std::collections::{BTreeMap, HashMap, HashSet};

use orq_error::Result;
use orq_planner::limits::MAX_PAIRS;
use orq_planner::{Equality, PublishSide, PublishStage, Role};

use super::join_limit::too_many_rows;
use super::links::{COURIER, Links, agreed, encode_sizes, receive_sizes, receive_vouched, vouch};
use super::rows::{NO_ROW, Rows, bytes_of, is_set, planes_in, stable_order};

/// The number of a key that matches nothing.
const NULL: u32 = u32::MAX;

/// Rows by their side and part.
pub(crate) type Parts = BTreeMap<(usize, usize), Rows>;

/// Lists the parts that publish, in the order in which they do.
fn publishers(step: &PublishStage) -> impl Iterator<Item = ((usize, usize), &PublishSide)> {
    let sides = step.sides.iter().enumerate().filter(|(_, side)| side.role != Role::Secret);
    sides.flat_map(|(at, side)| (0..side.parts.len()).map(move |part| ((at, part), side)))
}

/// Gives the valid rows in the order of their keys.
pub(crate) fn in_key_order(side: &PublishSide, rows: &Rows) -> Result<Rows> {
    let valid = rows.valid();
    let rows = rows.picked(&valid, valid.len())?;
    rows.picked(&stable_order(&rows.key_planes(side.keys), rows.count), rows.count)
}

/// Plays a party's part, which is to pass each owner's count and keys on to the others.
pub(crate) fn relay(step: &PublishStage, me: usize, links: &mut dyn Links) -> Result<()> {
    for ((_, part), side) in publishers(step) {
        let from = side.parts[part];
        let count = receive_sizes(links, from.agent, &[from.rows])?;
        let length = if me == COURIER { side.key_planes() * count[0].div_ceil(8) } else { blake3::OUT_LEN };
        let keys = links.receive(from.agent, length)?;
        for agent in step.agents().into_iter().filter(|&agent| agent != from.agent) {
            links.send(agent, encode_sizes(&count))?;
            links.send(agent, keys.clone())?;
        }
    }
    Ok(())
}

/// Publishes the keys of the agent's `own` parts. Gives those of the others, as rows with no other columns.
pub(crate) fn exchange(step: &PublishStage, own: &Parts, links: &mut dyn Links, parties: usize) -> Result<Parts> {
    let mut others = Parts::new();
    for (place, side) in publishers(step) {
        if let Some(rows) = own.get(&place) {
            let keys = bytes_of(&rows.key_planes(side.keys), rows.count);
            for party in 0..parties {
                links.send(party, encode_sizes(&[rows.count]))?;
                links.send(party, vouch(party, &keys))?;
            }
            continue;
        }
        let count = agreed(0..parties, |party| receive_sizes(links, party, &[side.parts[place.1].rows]))?[0];
        let keys = receive_vouched(links, parties, side.key_planes() * count.div_ceil(8))?;
        let mut planes = vec![vec![u64::MAX; count.div_ceil(64)]];
        planes.extend(planes_in(&keys, count));
        planes.resize(1 + side.key_planes(), Vec::new());
        others.insert(place, Rows::new(side.work.definition(), count, planes));
    }
    Ok(others)
}

/// One side's parts one after another, as far as this agent knows them.
struct Keys {
    /// Each part starts at one of these rows, and ends at the next.
    starts: Vec<u32>,
    /// Each key has each row's value as a number that equal values share.
    columns: Vec<Vec<u32>>,
}

impl Keys {
    fn part_of(&self, row: u32) -> usize {
        self.starts.partition_point(|&start| start <= row) - 1
    }
}

fn numbered<'a>(step: &PublishStage, rows_of: impl Fn((usize, usize)) -> Option<&'a Rows>) -> Vec<Keys> {
    let mut numbers = HashMap::new();
    let mut all = Vec::new();
    for (at, side) in step.sides.iter().enumerate() {
        let mut keys = Keys { starts: vec![0], columns: vec![Vec::new(); side.keys] };
        for part in 0..side.parts.len() {
            if let Some(rows) = rows_of((at, part)) {
                for (column, known) in (1..).zip(&mut keys.columns) {
                    let mut spelled = vec![Vec::new(); rows.count];
                    let nulls = rows.nulls(column);
                    rows.spell(column, &mut spelled);
                    for (row, value) in spelled.into_iter().enumerate() {
                        let next = numbers.len() as u32;
                        known.push(if is_set(nulls, row) { NULL } else { *numbers.entry(value).or_insert(next) });
                    }
                }
            }
            keys.starts.push(keys.columns[0].len() as u32);
        }
        all.push(keys);
    }
    all
}

/// Gives two lists of rows numbers that are equal where the rows agree in every pair of columns.
fn combined(pairs: impl Iterator<Item = [Vec<u32>; 2]>) -> [Vec<u32>; 2] {
    let combine = |mut known: [Vec<u32>; 2], next: [Vec<u32>; 2]| {
        let mut numbers = HashMap::new();
        for (known, &next) in known.iter_mut().flatten().zip(next.iter().flatten()) {
            let fresh = numbers.len() as u32;
            *known =
                if *known == NULL || next == NULL { NULL } else { *numbers.entry((*known, next)).or_insert(fresh) };
        }
        known
    };
    pairs.reduce(combine).unwrap_or_default()
}

/// Finds each public side's rows that have a match in every side that it is joined with, directly or along a chain.
fn survivors(step: &PublishStage, keys: &[Keys]) -> Vec<Vec<u32>> {
    let mut alive = Vec::from_iter(keys.iter().map(|keys| Vec::from_iter(0..keys.columns[0].len() as u32)));
    let mut links = Vec::new();
    for (own, side) in step.sides.iter().enumerate().filter(|(_, side)| side.role != Role::Secret) {
        for earlier in (0..own).filter(|&earlier| side.on.iter().any(|equality| equality.side == earlier)) {
            let pair = |equality: &Equality| {
                [(own, equality.column), (earlier, equality.other)].map(|(at, key)| keys[at].columns[key - 1].clone())
            };
            links
                .push(([own, earlier], combined(side.on.iter().filter(|equality| equality.side == earlier).map(pair))));
        }
    }
    // Up the chain and down again is all that a tree of joins needs.
    let up = links.iter().rev().map(|link| (link, 1));
    let down = links.iter().map(|link| (link, 0));
    for ((sides, numbers), to) in up.chain(down) {
        let present: HashSet<u32> = alive[sides[1 - to]].iter().map(|&row| numbers[1 - to][row as usize]).collect();
        if step.sides[sides[to]].role != Role::Whole {
            alive[sides[to]]
                .retain(|&row| numbers[to][row as usize] != NULL && present.contains(&numbers[to][row as usize]));
        }
    }
    alive
}

/// Gives the numbers of a side's rows, and those of the earlier sides' joined rows, in what it is joined on.
fn against(at: usize, side: &PublishSide, keys: &[Keys], joined: &[Vec<u32>]) -> [Vec<u32>; 2] {
    combined(side.on.iter().map(|equality| {
        let ours = keys[at].columns[equality.column - 1].clone();
        let theirs = &keys[equality.side].columns[equality.other - 1];
        [ours, joined[equality.side].iter().map(|&row| theirs[row as usize]).collect()]
    }))
}

/// Gives each public side's row in each row of their join.
fn join(step: &PublishStage, keys: &[Keys], alive: &[Vec<u32>]) -> Result<Vec<Vec<u32>>> {
    let mut joined = vec![alive[0].clone()];
    let public = step.sides.iter().filter(|side| side.role != Role::Secret).count();
    for (at, side) in step.sides.iter().enumerate().take(public).skip(1) {
        let [ours, theirs] = against(at, side, keys, &joined);
        let mut by_key = HashMap::<u32, Vec<u32>>::new();
        for &row in alive[at].iter() {
            by_key.entry(ours[row as usize]).or_default().push(row);
        }
        by_key.remove(&NULL);
        let matches = Vec::from_iter(theirs.iter().map(|key| by_key.get(key).map_or(&[][..], Vec::as_slice)));
        // In a cycle, a later side may still drop rows.
        let limit = if at + 1 == public { step.limit } else { step.limit.max(MAX_PAIRS) };
        if matches.iter().map(|rows| rows.len()).sum::<usize>() > limit {
            return Err(too_many_rows(limit));
        }
        for rows in &mut joined {
            *rows = rows.iter().zip(&matches).flat_map(|(&row, found)| std::iter::repeat_n(row, found.len())).collect();
        }
        joined.push(matches.concat());
    }
    Ok(joined)
}

/// Gives the sizes that the stage opens, and the agent's own rows of its tables. Those go by their side, and by their block if
/// the sides are aligned, else by their part.
pub(crate) fn keep(step: &PublishStage, own: &Parts, others: &Parts) -> Result<(Vec<usize>, Parts)> {
    let keys = numbered(step, |place| own.get(&place).or(others.get(&place)));
    let alive = survivors(step, &keys);
    let mut sizes = Vec::new();
    let mut kept = Parts::new();
    let mut pick = |side: usize, part: usize, under: usize, rows: &mut dyn Iterator<Item = u32>| -> Result<()> {
        let Some(all) = own.get(&(side, part)) else { return Ok(()) };
        let rows = Vec::from_iter(rows.map(|row| if row == NO_ROW { row } else { row - keys[side].starts[part] }));
        kept.insert((side, under), all.picked(&rows, rows.len())?);
        Ok(())
    };
    if step.joined.is_none() {
        for ((side, part), _) in publishers(step) {
            let rows = || alive[side].iter().copied().filter(|&row| keys[side].part_of(row) == part);
            sizes.push(rows().count());
            pick(side, part, part, &mut rows())?;
        }
        return Ok((sizes, kept));
    }
    let mut joined = join(step, &keys, &alive)?;
    let public = joined.len();
    let mut blocks = BTreeMap::<Vec<usize>, Vec<usize>>::new();
    let mut parts = vec![0; public];
    for row in 0..joined[0].len() {
        for (part, (keys, rows)) in parts.iter_mut().zip(keys.iter().zip(&joined)) {
            *part = keys.part_of(rows[row]);
        }
        match blocks.get_mut(&parts) {
            Some(rows) => rows.push(row),
            None => drop(blocks.insert(parts.clone(), vec![row])),
        }
    }
    for (at, side) in step.sides.iter().enumerate().skip(public) {
        let [ours, theirs] = against(at, side, &keys, &joined);
        let by_key: HashMap<u32, u32> = ours.into_iter().zip(0..).filter(|&(key, _)| key != NULL).collect();
        joined.push(theirs.iter().map(|key| by_key.get(key).copied().unwrap_or(NO_ROW)).collect());
    }
    for (block, parts) in step.blocks().into_iter().enumerate() {
        let rows = blocks.get(&parts[..public]).map_or(&[][..], Vec::as_slice);
        sizes.push(rows.len());
        for (side, part) in parts.into_iter().enumerate() {
            pick(side, part, block, &mut rows.iter().map(|&row| joined[side][row]))?;
        }
    }
    Ok((sizes, kept))
}
