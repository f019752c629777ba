//! An owner merges its group keys into their dense rank. The parties join and group by that, and fetch the keys last
//! from the owner's list of them.
//!
//! Sound because two rows have the same rank exactly if they agree in the keys. How many keys there are stays secret:
//! the rank's width and the list's rows follow from the owner's public bound. No rank reaches the analyst, whose rows
//! are ordered and shuffled afterwards as ever.

use orq_cost::bits_for;

use super::cut::{Cutter, Kind};
use super::joins::Block;
use super::site::Site;
use crate::logical::{ColumnId, Expr, Func, JoinKind, Plan, SortKey, WindowCall};
use crate::rewrite::Rule;

/// The keys that a rank stands for, and the rows that have them.
pub(super) struct Ranking {
    rows: Plan,
    site: Site,
    keys: Vec<(ColumnId, Expr)>,
    /// The rank as a key of the grouping.
    rank: ColumnId,
}

/// Whether its rows could differ when it is computed twice, as ties may fall another way.
fn breaks_ties(plan: &Plan) -> bool {
    matches!(plan, Plan::Limit { .. } | Plan::Window { .. }) || plan.inputs().into_iter().any(breaks_ties)
}

fn in_order(keys: impl Iterator<Item = Expr>) -> Vec<SortKey> {
    keys.map(SortKey::ascending).collect()
}

impl Cutter<'_> {
    /// Puts a rank in the place of each owner's keys, where that is chosen.
    pub fn rank_keys(&mut self, block: &mut Block, keys: &mut Vec<(ColumnId, Expr)>) -> Vec<Ranking> {
        let is_local = self.allows(Kind::LocalWork);
        block.items.iter_mut().filter(|_| is_local).filter_map(|item| self.ranking(item, keys)).collect()
    }

    fn ranking(&mut self, plan: &mut Plan, keys: &mut Vec<(ColumnId, Expr)>) -> Option<Ranking> {
        let site @ Site::Agent(_) = self.site(plan) else {
            // These keep the columns of their first input as they are.
            let (Plan::Filter { input, .. }
            | Plan::Extend { input, .. }
            | Plan::GroupJoin { left: input, .. }
            | Plan::Join { kind: JoinKind::Left, left: input, .. }) = plan
            else {
                return None;
            };
            return self.ranking(input, keys);
        };
        let outputs = plan.outputs();
        let is_own = |(_, key): &(ColumnId, Expr)| key.within(&outputs) && !key.is_constant() && !key.may_fail();
        let first = keys.iter().position(is_own).filter(|_| !breaks_ties(plan))?;
        let own = Vec::from_iter(keys.iter().filter(|key| is_own(key)).cloned());
        if !self.is_wide(plan, &own) || !self.takes(Rule::RankKeys, Kind::RankKeys, [&*plan]) {
            return None;
        }
        let exprs = Vec::from_iter(own.iter().map(|(_, key)| key.clone()));
        let name = format!("rank({})", self.names.describe_all(&exprs, ", "));
        let column = self.names.fresh(&name);
        let rank = self.names.fresh(name);
        keys.retain(|key| !is_own(key));
        keys.insert(first, (rank, column.into()));
        let ranking = Ranking { rows: plan.clone(), site, keys: own, rank };
        *plan = plan.clone().window(Vec::new(), in_order(exprs.into_iter()), vec![(column, WindowCall::DenseRank)]);
        Some(ranking)
    }

    /// Whether the keys' stored columns have so many more bits than a rank that it is worth pricing.
    fn is_wide(&self, plan: &Plan, keys: &[(ColumnId, Expr)]) -> bool {
        let holders = &self.holders;
        let sources = self.lineage(plan).behind(keys.iter().map(|(_, key)| key));
        let columns = sources.iter().filter_map(|&(table, column)| holders.schema.tables[table].columns.get(column));
        let rows = sources.iter().map(|&(table, _)| holders.tables[table].rows).max().unwrap_or(0);
        columns.map(|column| column.encoding.width()).sum::<usize>() > 32.max(2 * bits_for(rows) as usize)
    }

    /// The groups with the keys that their rank stands for.
    pub fn fetch_keys(&mut self, groups: Plan, Ranking { rows, site, keys, rank }: Ranking) -> Plan {
        let place = self.names.holding(&rank.into());
        let mut columns = Vec::from_iter(keys.iter().map(|(id, _)| Expr::from(*id)));
        let order = in_order(columns.iter().cloned());
        let list = rows.aggregate(keys, Vec::new()).window(Vec::new(), order, vec![(place, WindowCall::RowNumber)]);
        columns.push(place.into());
        let list = self.local(list, site, &mut columns, false);
        groups.join(JoinKind::Inner, list, vec![Expr::from(rank).with(Func::Equal, &place.into())])
    }
}
