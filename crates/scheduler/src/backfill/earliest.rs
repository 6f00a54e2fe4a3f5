//! The earliest start that running jobs' time limits, and reservations, allow a waiting job.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use model::{Job, Time};

use crate::limits::{Limits, Planned};
use crate::nodes::Host;
use crate::placement::{Free, Holding, Overlay, Placement, ReservedNodes, Search, Supply};
use crate::state::State;

/// Reservations repeat daily or weekly, so after this long they offer nothing new.
const REPEAT_SECONDS: u64 = 8 * 86_400;

/// The start that is kept for a waiting job.
pub struct Promise<'a> {
    /// `Time::NEVER` if it waits for a job with no time limit.
    pub at: Time,
    /// From when its nodes are kept for it. That is earlier than `at` if it waits for jobs that have passed it, and
    /// those are expected to end before their limits.
    pub(super) kept_from: Time,
    /// Until when others may use its nodes on the strength of an estimate.
    pub(super) lends_until: Time,
    pub placement: Placement,
    /// What will be left beside it then, on each of its nodes.
    pub(super) left: Overlay<'a>,
    /// Likewise, of each of its licenses.
    pub(super) licenses_left: Vec<(String, u64)>,
}

/// Leaves other waiting jobs aside. For a job that its limits allow no start, it leaves those aside too.
pub fn earliest_start<'a>(state: &'a State, now: Time, job: &Job) -> Option<Promise<'a>> {
    let free = Free::now(state, now);
    let planned = Planned::default();
    let within_limits = Limits::of(state, now, job, &planned).and_then(|limits| promise(&free, job, Some(&limits)));
    within_limits.or_else(|| promise(&free, job, None))
}

/// Takes sleeping nodes to be there at once, and what counts against its limits to stay as it is.
pub(super) fn promise<'a>(free: &Free<'a>, job: &Job, limits: Option<&Limits<'_, '_>>) -> Option<Promise<'a>> {
    let search = Search::of_job(free.state, job);
    let hosts = search.usable_hosts();
    let holdings = free.holdings(&search.with_their_segments(hosts.clone()), &search.resources.licenses);
    Future { free, job, search: &search, limits, hosts: &hosts, holdings: &holdings }.earliest()
}

/// What a job could have as the jobs in its way end.
struct Future<'a, 'f> {
    free: &'f Free<'a>,
    job: &'f Job,
    search: &'f Search<'f>,
    limits: Option<&'f Limits<'f, 'f>>,
    hosts: &'f [&'f Host],
    /// The first to end first.
    holdings: &'f [Holding<'a>],
}

impl<'a> Future<'a, '_> {
    fn earliest(&self) -> Option<Promise<'a>> {
        let changes = self.changes();
        let mut from = self.free.now;
        let mut distant = None;
        // Until the next opening, reservations only ever keep more from a job that starts later.
        loop {
            let reserved = self.search.reserved_nodes(from);
            let opening = self.search.next_opening(from);
            match reserved.as_ref().and_then(|reserved| self.earliest_outside(reserved, from)) {
                Some(promise) if promise.at == Time::NEVER => distant = distant.or(Some(promise)),
                Some(promise) if opening.is_none_or(|opening| promise.at < opening) => {
                    if self.search.reserved_nodes(promise.at) == reserved {
                        return Some(promise);
                    }
                    from = promise.at;
                    continue;
                }
                _ => {}
            }
            let Some(opening) = opening else { return distant };
            let last_change = changes.range(..=opening).next_back().copied().unwrap_or(from);
            from = if opening <= last_change.plus_seconds(REPEAT_SECONDS) {
                opening
            } else if let Some(next_change) = changes.range(opening..).next() {
                *next_change
            } else {
                return distant;
            };
        }
    }

    /// The moments at which something happens that does not repeat.
    fn changes(&self) -> BTreeSet<Time> {
        let reservations = self.free.state.reservations().flat_map(|each| [each.start, each.end]);
        let ends = self.holdings.iter().map(|holding| holding.until);
        reservations.chain(ends).chain([self.free.now]).filter(|time| *time != Time::NEVER).collect()
    }

    fn earliest_outside(&self, reserved: &ReservedNodes<'_>, from: Time) -> Option<Promise<'a>> {
        // More ended jobs only ever make more room, so the moment can be found by halving.
        let counts = Vec::from_iter(0..=self.holdings.len());
        let needed = counts.partition_point(|&ended| self.place_after(ended, reserved).is_none());
        let at = if needed == 0 { from } else { self.holdings.get(needed - 1)?.until.max(from) };
        // Whatever else has ended by then leaves room as well; but jobs with no limit do not end together.
        let ended = if at == Time::NEVER { needed } else { self.holdings.partition_point(|each| each.until <= at) };
        let (placement, mut freed) = self.place_after(ended, reserved)?;
        let mut left = Overlay::new();
        for on_node in &placement.allocation.nodes {
            let host = self.free.state.hosts.get(&on_node.node)?;
            let name = host.node.name.as_str();
            let mut inventory = freed.remove(name).unwrap_or_else(|| self.free.inventory(host).clone());
            inventory.take(on_node);
            left.insert(name, inventory);
        }
        let licenses_left = self.search.resources.licenses.iter().map(|wanted| {
            (
                wanted.name.clone(),
                self.licenses_after(ended, reserved, &wanted.name).saturating_sub(wanted.count.into()),
            )
        });
        let (kept_from, lends_until) =
            self.by_estimates(&self.holdings[..ended], &left, from).unwrap_or((at, self.free.now));
        Some(Promise {
            at,
            kept_from: kept_from.min(at),
            lends_until: lends_until.min(at),
            placement,
            left,
            licenses_left: licenses_left.collect(),
        })
    }

    /// From when those nodes are kept, and until when they are lent: when the last job that it waits for there is
    /// expected to end. Jobs that have passed it lend nothing, and their time limits put nothing off, so one wrong
    /// estimate never makes room for the next. Nothing once only those are left.
    fn by_estimates(&self, awaited: &[Holding<'a>], nodes: &Overlay<'a>, from: Time) -> Option<(Time, Time)> {
        let Free { state, now, .. } = *self.free;
        state.estimates_pass_from(self.job).filter(|from| *from <= now)?;
        let is_in_the_way =
            |holding: &&Holding<'a>| holding.nodes.iter().any(|(_, on_node)| nodes.contains_key(on_node.node.as_str()));
        let mut kept_from = from;
        let mut lends_until = None;
        for holding in awaited.iter().filter(is_in_the_way) {
            let guessed = || state.guessed_end(holding.job, holding.since, now).min(holding.until);
            if Some(holding.since) > self.job.eligible && holding.job.run().is_some_and(|run| run.backfilled) {
                kept_from = kept_from.max(guessed());
            } else {
                kept_from = kept_from.max(holding.until);
                lends_until =
                    lends_until.max(Some(if holding.until == Time::NEVER { guessed() } else { holding.until }));
            }
        }
        // A license that it waits for may be held on other nodes.
        Some((if self.search.resources.licenses.is_empty() { kept_from } else { Time::NEVER }, lends_until?))
    }

    /// Once the first so many jobs have ended. Gives the inventories that their ends change, too.
    fn place_after(&self, ended: usize, reserved: &ReservedNodes<'_>) -> Option<(Placement, Overlay<'a>)> {
        let freed = self.free.without(&self.holdings[..ended]);
        let gone = LazyCell::new(|| BTreeSet::from_iter(self.holdings[..ended].iter().map(|holding| holding.holder)));
        let supply = Supply {
            hosts: &|_| Box::new(self.hosts.iter().copied()),
            inventory: &|host| {
                let is_usable = host.node.will_take_work() && reserved.admits(host);
                is_usable.then(|| freed.get(host.node.name.as_str()).unwrap_or_else(|| self.free.inventory(host)))
            },
            licenses: &|name| self.licenses_after(ended, reserved, name),
            neighbours: &|host| self.free.neighbours(host, |holder| gone.contains(&holder)),
        };
        let placement = self.search.place(supply, self.limits).ok()?;
        Some((placement, freed))
    }

    fn licenses_after(&self, ended: usize, reserved: &ReservedNodes<'_>, name: &str) -> u64 {
        let returned = self.holdings[..ended].iter().flat_map(|holding| holding.licenses);
        let returned: u64 = returned.filter(|each| each.name == name).map(|each| u64::from(each.count)).sum();
        let kept = reserved.kept_licenses(name, || &self.holdings[ended..]);
        self.free.licenses_once_returned(name, returned).saturating_sub(kept)
    }
}
