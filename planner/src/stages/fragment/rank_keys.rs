//! An owner merges its group keys into their dense rank. The parties join and group by that, and fetch the keys last
//! from the owner's list of them.
//!
//! The rule is sound because two rows have the same rank exactly if they agree in the keys. How many keys there are
//! stays secret: the rank's width and the list's rows follow from the owner's public bound. No rank reaches the analyst,
//! whose rows are ordered and shuffled afterwards as ever.

use orq_cost::bits_for;

use super::decision::DecisionKind;
use super::fragmenter::Fragmenter;
use super::hoister::is_computable;
use super::inner_joins::InnerJoins;
use crate::logical::{ColumnId, Expr, Func, JoinKind, Plan, SortKey, WindowCall};
use crate::rewrite::Rule;
use crate::stages::site::Site;

/// Keys of at most this many bits travel as they are.
const NARROW_KEY_BITS: usize = 32;

/// The keys that a rank stands for, and the rows that have them.
pub(super) struct Ranking {
    rows: Plan,
    site: Site,
    keys: Vec<(ColumnId, Expr)>,
    /// The rank as a key of the grouping.
    rank: ColumnId,
}

impl Fragmenter<'_> {
    /// Puts a rank in the place of each owner's keys, where that is chosen.
    pub fn rank_keys(&mut self, joins: &mut InnerJoins, keys: &mut Vec<(ColumnId, Expr)>) -> Vec<Ranking> {
        let mut rankings = Vec::new();
        for input in &mut joins.inputs {
            if self.allows(DecisionKind::LocalWork)
                && let Some(ranking) = self.rank_keys_of(input, keys)
            {
                rankings.push(ranking);
            }
        }
        rankings
    }

    fn rank_keys_of(&mut self, plan: &mut Plan, keys: &mut Vec<(ColumnId, Expr)>) -> Option<Ranking> {
        let site = self.site(plan);
        if !matches!(site, Site::Agent(_)) {
            // These keep the columns of their first input as they are.
            return match plan {
                Plan::Filter { input, .. }
                | Plan::Extend { input, .. }
                | Plan::GroupJoin { left: input, .. }
                | Plan::Join { kind: JoinKind::Left, left: input, .. } => self.rank_keys_of(input, keys),
                _ => None,
            };
        }
        let outputs = plan.outputs();
        let first = keys.iter().position(|(_, key)| is_computable(key, &outputs))?;
        if breaks_ties(plan) {
            return None;
        }
        let own = Vec::from_iter(keys.iter().filter(|(_, key)| is_computable(key, &outputs)).cloned());
        if !self.is_wide(plan, &own) || !self.uses_rule(Rule::RankKeys, DecisionKind::RankKeys, [&*plan]) {
            return None;
        }
        let exprs = Vec::from_iter(own.iter().map(|(_, key)| key.clone()));
        let name = format!("rank({})", self.names.describe_all(&exprs, ", "));
        let column = self.names.fresh(&name);
        let rank = self.names.fresh(name);
        keys.retain(|(_, key)| !is_computable(key, &outputs));
        keys.insert(first, (rank, column.into()));
        let rows = plan.clone();
        *plan = rows.clone().window(Vec::new(), ascending(&exprs), vec![(column, WindowCall::DenseRank)]);
        Some(Ranking { rows, site, keys: own, rank })
    }

    /// Whether the keys' stored columns have so many more bits than a rank that it is worth pricing.
    fn is_wide(&self, plan: &Plan, keys: &[(ColumnId, Expr)]) -> bool {
        let mut bits = 0;
        let mut rows = 0;
        for source in self.lineage(plan).behind(keys.iter().map(|(_, key)| key)) {
            if let Some(column) = self.members.schema.tables[source.table].columns.get(source.column) {
                bits += column.encoding.width();
            }
            rows = rows.max(self.members.sizes[source.table].rows);
        }
        bits > NARROW_KEY_BITS.max(2 * bits_for(rows) as usize)
    }

    /// The groups with the keys that their rank stands for.
    pub fn fetch_keys(&mut self, groups: Plan, ranking: Ranking) -> Plan {
        let Ranking { rows, site, keys, rank } = ranking;
        let place = self.names.holding(&rank.into());
        let mut columns = Vec::from_iter(keys.iter().map(|(id, _)| Expr::from(*id)));
        let distinct_keys = rows.aggregate(keys, Vec::new());
        let list = distinct_keys.window(Vec::new(), ascending(&columns), vec![(place, WindowCall::RowNumber)]);
        columns.push(place.into());
        let list = self.leave_to_owners(list, site, &mut columns, false);
        groups.join(JoinKind::Inner, list, vec![Expr::from(rank).with(Func::Equal, &place.into())])
    }
}

/// Whether the plan's rows could differ when it is computed twice, as ties may fall another way.
fn breaks_ties(plan: &Plan) -> bool {
    matches!(plan, Plan::Limit { .. } | Plan::Window { .. }) || plan.inputs().into_iter().any(breaks_ties)
}

fn ascending(keys: &[Expr]) -> Vec<SortKey> {
    keys.iter().cloned().map(SortKey::ascending).collect()
}
