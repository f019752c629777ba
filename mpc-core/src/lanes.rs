//! Runs the parts of one step side by side.

use crate::blocks::{Portable, Site, Space};
use crate::error::{Error, Result};
use crate::protocol::{Protocol, single};

impl Space<'_> {
    /// Deals the tasks to the lanes, and gives their results in order. Each lane has its own streams and keys.
    pub fn on_lanes<Task: Send, Done: Portable>(
        &self,
        protocol: &mut dyn Protocol,
        tasks: Vec<Task>,
        work: impl Fn(&mut dyn Protocol, Task) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        match self.site {
            Some(site) => self.on_own_lanes(site, protocol, tasks, work),
            None => self.on_forks(protocol, tasks, work),
        }
    }

    /// Does what [`Space::on_lanes`] does in a space that is not spread. The lanes take the tasks in turn.
    pub(crate) fn on_forks<Task: Send, Done: Send>(
        &self,
        protocol: &mut dyn Protocol,
        tasks: Vec<Task>,
        work: impl Fn(&mut dyn Protocol, Task) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        let count = tasks.len();
        let lanes = self.workspace.lanes.min(count);
        if lanes <= 1 {
            return tasks.into_iter().map(|task| work(protocol, task)).collect();
        }
        let mut hands = Vec::from_iter((0..lanes).map(|_| Vec::new()));
        for (place, task) in tasks.into_iter().enumerate() {
            hands[place % lanes].push(task);
        }
        let mut forks = protocol.fork(lanes);
        let results = self.side_by_side(forks.iter_mut().zip(hands).collect(), |(fork, hand)| {
            hand.into_iter().map(|task| work(&mut **fork, task)).collect::<Result<Vec<Done>>>()
        });
        protocol.join(forks);
        let mut results = Vec::from_iter(results?.into_iter().map(Vec::into_iter));
        Ok((0..count).filter_map(|place| results[place % lanes].next()).collect())
    }

    /// Every worker forks all lanes, so that their keys stay in step, and runs only its own.
    fn on_own_lanes<Task: Send, Done: Portable>(
        &self,
        site: &Site,
        protocol: &mut dyn Protocol,
        tasks: Vec<Task>,
        work: impl Fn(&mut dyn Protocol, Task) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        let mut forks = protocol.fork(self.workspace.lanes);
        let mut lanes =
            Vec::from_iter(forks.drain(site.lanes.clone()).zip(&site.ends).zip(self.own_hands(site, tasks)));
        lanes.retain(|(_, hand)| !hand.is_empty());
        let own = self.side_by_side(lanes, |((mut fork, ends), hand)| {
            let named = |error: Error| orq_error::Error::from(error).naming_members(|party| &ends[party]);
            let done: Result<Vec<Done>> = hand.into_iter().map(|task| work(&mut *fork, task)).collect();
            Ok((done.map_err(named)?, fork.counters()))
        })?;
        let mut all = Vec::new();
        for (done, counters) in self.gather(own)?.into_iter().flatten() {
            protocol.session_mut().count_elsewhere(counters);
            all.extend(done);
        }
        Ok(all)
    }

    /// Runs work that is too small to divide. Where a plan is spread, only its lanes can reach the other parties.
    pub fn on_one_lane<Done: Portable>(
        &self,
        protocol: &mut dyn Protocol,
        work: impl Fn(&mut dyn Protocol, &Space) -> Result<Done> + Sync,
    ) -> Result<Done> {
        if self.site.is_none() {
            return work(protocol, self);
        }
        single(self.on_lanes(protocol, vec![()], |protocol, ()| work(protocol, &self.of_one_lane()))?)
    }
}
