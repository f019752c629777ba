//! Draws and applies secret permutations within a space, whichever protocol runs.

use orq_cost::{Keep, Route};

use crate::blocked_pass::{BlockedPass, Permuted, resharing};
use crate::blocks::{Rows, Space, read_each, refs};
use crate::error::Result;
use crate::factor::Factor;
use crate::permutation::Permutation;
use crate::protocol::Protocol;
use crate::resharing::{draw_factors, known_factors};
use crate::share::word::word_bytes;
use crate::share::{Bits, Numbers};

/// The least that is moved at once is this many planes, or one vector of numbers.
const GROUP_PLANES: usize = 64;

/// Moving whole columns takes about this many times one component's size, for each component.
const WHOLE_COPIES: usize = 5;

/// What a permutation moves.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub planes: &'a [&'a dyn Rows<Bits>],
    pub numbers: &'a [&'a dyn Rows<Numbers>],
}

/// Does what [`Protocol::permute`] does, to as many columns at once as the space has room for.
pub fn permute_in(
    protocol: &mut dyn Protocol,
    space: &Space,
    by: &Permutation,
    route: Route,
    keep: Keep,
    payload: Payload,
) -> Result<Permuted> {
    if by.is_whole() && space.workspace.is_spread {
        return space.on_one_lane(protocol, |protocol, lane| permute_in(protocol, lane, by, route, keep, payload));
    }
    let rows = by.rows();
    let column_bytes = (WHOLE_COPIES * protocol.layout().components() * rows.max(1)) as u64;
    let row_bytes = if by.is_whole() { space.workspace.working_bytes / column_bytes } else { 0 };
    let mut permuted = Permuted::default();
    for Payload { planes, numbers } in groups(payload, row_bytes)? {
        if by.is_whole() {
            let planes = read_each(planes, 0..rows)?;
            let numbers = read_each(numbers, 0..rows)?;
            let (planes, numbers) = protocol.permute(by, route, keep, &refs(&planes), &refs(&numbers))?;
            permuted.planes.extend(space.keep_each(planes)?);
            permuted.numbers.extend(space.keep_each(numbers)?);
        } else {
            let pass = BlockedPass { space, by, planes, numbers };
            let Permuted { planes, numbers } = pass.run(protocol, route, keep)?;
            permuted.planes.extend(planes);
            permuted.numbers.extend(numbers);
        }
    }
    Ok(permuted)
}

/// Divides a payload, in its order, into groups whose row words take at most so many bytes, or are one word.
fn groups(mut payload: Payload, row_bytes: u64) -> Result<Vec<Payload>> {
    let mut groups = Vec::new();
    while !payload.planes.is_empty() || !payload.numbers.is_empty() {
        let mut planes = payload.planes.len().min(GROUP_PLANES);
        let mut bytes = planes.div_ceil(8) as u64;
        while planes < payload.planes.len() && bytes + GROUP_PLANES as u64 / 8 <= row_bytes {
            planes = payload.planes.len().min(planes + GROUP_PLANES);
            bytes = planes.div_ceil(8) as u64;
        }
        let mut numbers = 0;
        for vector in payload.numbers {
            bytes += word_bytes(vector.read(0..0)?.width()) as u64;
            if bytes > row_bytes && planes + numbers > 0 {
                break;
            }
            numbers += 1;
        }
        groups.push(Payload { planes: &payload.planes[..planes], numbers: &payload.numbers[..numbers] });
        payload = Payload { planes: &payload.planes[planes..], numbers: &payload.numbers[numbers..] };
    }
    Ok(groups)
}

/// Draws a fresh uniform permutation that no party knows.
pub(crate) fn shuffle_in(protocol: &mut dyn Protocol, space: &Space, rows: usize) -> Result<Permutation> {
    if space.workspace.permutes_whole(rows) {
        return Ok(protocol.shuffle(rows));
    }
    let factors = draw_factors(resharing(protocol)?, rows, |prg| Factor::shuffle(space, &prg.seed(), rows));
    Ok(Permutation::of(rows, factors.into_iter().map(Option::transpose).collect::<Result<_>>()?))
}

/// Returns the permutation that leaves every row in its place.
pub(crate) fn identity_in(protocol: &mut dyn Protocol, space: &Space, rows: usize) -> Result<Permutation> {
    if space.workspace.permutes_whole(rows) {
        return Ok(protocol.identity(rows));
    }
    let identity = Factor::identity(space, rows)?;
    let known = known_factors(resharing(protocol)?, rows);
    Ok(Permutation::of(rows, known.into_iter().map(|is_known| is_known.then(|| identity.clone())).collect()))
}
