//! Two owners find the pairs of their rows with equal keys.
//!
//! Each distinct key gets a tag that is the same at both. In the open it is the key's hash. Blind, it is the hash of
//! the key's point on Ristretto times both owners' secrets (Meadows, 1986; Huberman, Franklin and Hogg, 1999), which
//! neither can compute for a key that it has not put in. They then tell each other how often each common key occurs,
//! and lay the pairs out in the order of the tags. Every message is padded to a length that follows from public sizes.

use std::collections::{HashMap, HashSet};

use curve25519_dalek::ristretto::CompressedRistretto;
use curve25519_dalek::{RistrettoPoint, Scalar};
use orq_error::{Error, Result};
use orq_planner::MatchStage;
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::join_limit::too_many_rows;
use super::links::{Links, swap};
use super::pace::Pace;
use super::random::{random_bytes, stream_of};
use super::rows::{Rows, is_set};

const TAG_BYTES: usize = 16;
const POINT_BYTES: usize = 32;
const COUNT_BYTES: usize = 4;

/// Points are encoded this many at a time, which shares one inversion.
const BATCH: usize = 512;

type Tag = [u8; TAG_BYTES];
type Digest = [u8; 32];

/// Gives, for each swap of a match, the bytes that each side sends.
pub(crate) fn lengths(step: &MatchStage) -> Vec<[usize; 2]> {
    let [first, second] = step.sides.each_ref().map(|side| side.part.rows);
    let counts = [COUNT_BYTES * first.min(second); 2];
    match step.is_blind {
        true => vec![[POINT_BYTES * first, POINT_BYTES * second], [TAG_BYTES * second, TAG_BYTES * first], counts],
        false => vec![[TAG_BYTES * first, TAG_BYTES * second], counts],
    }
}

fn tag_of(bytes: &[u8]) -> Tag {
    let mut tag = [0; TAG_BYTES];
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut tag);
    tag
}

/// Groups the valid rows by the digests of their keys. A key with a NULL matches nothing.
fn by_key(rows: &Rows, keys: usize) -> HashMap<Digest, Vec<u32>> {
    let mut spelled = vec![Vec::new(); rows.count];
    for column in 1..=keys {
        rows.spell(column, &mut spelled);
    }
    let nulls = Vec::from_iter((1..=keys).map(|column| rows.nulls(column)));
    let mut groups = HashMap::new();
    for row in rows.valid().into_iter().filter(|&row| nulls.iter().all(|nulls| !is_set(nulls, row as usize))) {
        groups.entry(*blake3::hash(&spelled[row as usize]).as_bytes()).or_insert_with(Vec::new).push(row);
    }
    groups
}

/// Multiplies each point by twice the secret, and encodes it.
fn blinded(points: impl Iterator<Item = RistrettoPoint>, secret: &Scalar) -> Vec<CompressedRistretto> {
    RistrettoPoint::double_and_compress_batch(&Vec::from_iter(points.map(|point| point * secret)))
}

struct Exchange<'a> {
    links: &'a mut dyn Links,
    parties: usize,
    /// The messages that are still to come have these lengths, last first.
    lengths: Vec<usize>,
}

impl Exchange<'_> {
    fn swap(&mut self, message: Vec<u8>) -> Result<Vec<u8>> {
        swap(self.links, self.parties, message, self.lengths.pop().unwrap_or(0))
    }

    /// Gives the tags of our digests in their order, and all of the other side's.
    fn open_tags(&mut self, digests: &[Digest]) -> Result<(Vec<Tag>, Vec<Tag>)> {
        let ours: Vec<Tag> = digests.iter().map(|digest| tag_of(digest)).collect();
        let mut sent = ours.clone();
        sent.sort_unstable();
        Ok((ours, self.swap(sent.concat())?.as_chunks().0.to_vec()))
    }

    fn blind_tags(&mut self, digests: &[Digest]) -> Result<(Vec<Tag>, Vec<Tag>)> {
        let secret = Zeroizing::new(Scalar::from_bytes_mod_order_wide(&Zeroizing::new(random_bytes()?)));
        let point = |digest: &Digest| {
            let mut wide = [0; 64];
            stream_of(digest, "orq-sql 1 key as a point").fill(&mut wide);
            RistrettoPoint::from_uniform_bytes(&wide)
        };
        let once = digests.par_chunks(BATCH).flat_map_iter(|digests| blinded(digests.iter().map(point), &secret));
        // In the order of their encodings, the points say nothing of the rows or of which are dummies.
        let mut sent: Vec<([u8; POINT_BYTES], usize)> =
            once.map(|point| point.0).collect::<Vec<_>>().into_iter().zip(0..).collect();
        sent.sort_unstable();
        let received = self.swap(sent.iter().flat_map(|(point, _)| *point).collect())?;

        let twice = |points: &[[u8; POINT_BYTES]]| {
            let points: Option<Vec<_>> = points.iter().map(|bytes| CompressedRistretto(*bytes).decompress()).collect();
            Some(Vec::from_iter(blinded(points?.into_iter(), &secret).iter().map(|point| tag_of(&point.0))))
        };
        let theirs: Option<Vec<Vec<Tag>>> = received.as_chunks().0.par_chunks(BATCH).map(twice).collect();
        let theirs =
            theirs.ok_or_else(|| Error::failed("the other owner sent what is no point of the curve"))?.concat();
        let mut ours = vec![Tag::default(); digests.len()];
        for ((_, place), tag) in sent.iter().zip(self.swap(theirs.concat())?.as_chunks().0) {
            ours[*place] = *tag;
        }
        Ok((ours, theirs))
    }
}

/// Gives the digests of the rows' keys and then dummies up to `padded`, and the rows of each key.
fn padded_keys(rows: &Rows, keys: usize, padded: usize) -> Result<(Vec<Digest>, Vec<Vec<u32>>)> {
    let (mut digests, groups): (Vec<Digest>, Vec<Vec<u32>>) = by_key(rows, keys).into_iter().unzip();
    if digests.len() > padded {
        return Err(Error::failed("an owner's step gave more rows than its public bound"));
    }
    let mut dummies = stream_of(&random_bytes()?, "dummies");
    digests.resize(padded, Digest::default());
    for digest in digests[groups.len()..].iter_mut() {
        dummies.fill(digest);
    }
    Ok((digests, groups))
}

/// Gives this side's row in each row of the join, out of those that `compute` gives.
pub(crate) fn joined(
    step: &MatchStage,
    side: usize,
    compute: impl FnOnce() -> Result<Rows>,
    links: &mut dyn Links,
    parties: usize,
    pace: Pace,
) -> Result<Rows> {
    let (rows, digests, groups) = pace.hold(|| {
        let rows = compute()?;
        let (digests, groups) = padded_keys(&rows, step.keys, step.sides[side].part.rows)?;
        Result::Ok((rows, digests, groups))
    })?;
    let lengths: Vec<usize> = lengths(step).into_iter().rev().map(|lengths| lengths[1 - side]).collect();
    let counts_length = lengths[0];
    let mut exchange = Exchange { links, parties, lengths };
    let (ours, theirs) = if step.is_blind { exchange.blind_tags(&digests) } else { exchange.open_tags(&digests) }?;
    let (common, counts) = pace.hold(|| {
        let theirs: HashSet<Tag> = theirs.into_iter().collect();
        let mut common: Vec<(Tag, Vec<u32>)> =
            ours.into_iter().zip(groups).filter(|(tag, _)| theirs.contains(tag)).collect();
        common.sort_unstable();
        let mut counts: Vec<u8> = common.iter().flat_map(|(_, rows)| (rows.len() as u32).to_le_bytes()).collect();
        counts.resize(counts_length, 0);
        (common, counts)
    });
    let counts = exchange.swap(counts)?;
    pace.hold(move || {
        let their_counts = Vec::from_iter(counts.as_chunks().0.iter().map(|count| u32::from_le_bytes(*count) as usize));
        let mut pairs = 0u128;
        for (&theirs, (_, ours)) in their_counts.iter().zip(&common) {
            pairs += theirs as u128 * ours.len() as u128;
        }
        if pairs > step.limit as u128 {
            return Err(too_many_rows(step.limit));
        }
        let mut picks = Vec::new();
        for (&theirs, (_, ours)) in their_counts.iter().zip(&common) {
            if side == 0 {
                for &row in ours {
                    picks.extend(std::iter::repeat_n(row, theirs));
                }
            } else {
                for _ in 0..theirs {
                    picks.extend(ours);
                }
            }
        }
        rows.picked(&picks, step.padded_to.unwrap_or(picks.len()))
    })
}
