//! Improves on the first layout of a job that is about to start. Whether it starts does not depend on anything here.

use std::cmp::Reverse;

use model::NodeAllocation;

use super::{Candidate, Search};
use crate::layout::{Flaws, Shape};

/// How many more nodes than it needs a job is shown.
const LOOK_AHEAD: usize = 256;

/// One node of a layout that may be exchanged for another.
struct Seat<'s, 'l> {
    candidate: Candidate<'s, 's>,
    /// What it carries.
    on_node: &'l NodeAllocation,
    flaws: Flaws,
    is_worth_moving: bool,
}

impl<'s> Search<'s> {
    /// The first few of `others` that are no heavier than the layout's nodes.
    fn look_ahead(
        &self,
        layout: &[NodeAllocation],
        others: impl Iterator<Item = Candidate<'s, 's>>,
    ) -> impl Iterator<Item = Candidate<'s, 's>> {
        let heaviest = self.heaviest(layout);
        others.take_while(move |(host, _)| host.node.weight() <= heaviest).take(layout.len() + LOOK_AHEAD)
    }

    pub(super) fn heaviest(&self, layout: &[NodeAllocation]) -> u32 {
        let hosts = layout.iter().filter_map(|on_node| self.state.hosts.get(&on_node.node));
        hosts.map(|host| host.node.weight()).max().unwrap_or(0)
    }

    /// A layout on fewer nodes than `first`: tasks talk faster within a node than between two.
    pub(super) fn on_fewer_nodes(
        &self,
        shape: &Shape<'_>,
        first: &[NodeAllocation],
        required: &[Candidate<'s, 's>],
        others: impl Iterator<Item = Candidate<'s, 's>>,
    ) -> Option<Vec<NodeAllocation>> {
        if shape.wide || first.len() <= shape.min_nodes as usize {
            return None;
        }
        let mut near = Vec::from_iter(self.look_ahead(first, others));
        near.sort_by_cached_key(|(host, inventory)| {
            let pooled = if shape.needs().1 > 0 { shape.capacity(inventory).map(|(_, pooled)| pooled) } else { None };
            (host.node.weight(), Reverse((pooled, inventory.cpus_on_offer())))
        });
        self.lay_out(shape, required, near.into_iter()).filter(|other| other.len() < first.len())
    }

    /// A layout like `first`, with other nodes in place of those where it strands GPUs, has GPUs that are not linked or
    /// cores far from them, or lies across NUMA domains. `own` gives the candidate of one of its nodes.
    pub(super) fn with_fewer_flaws(
        &self,
        shape: &Shape<'_>,
        first: &[NodeAllocation],
        own: impl Fn(&str) -> Option<Candidate<'s, 's>>,
        others: impl Iterator<Item = Candidate<'s, 's>>,
    ) -> Option<Vec<NodeAllocation>> {
        let seats = first.iter().map(|on_node| Some(self.seat(shape, own(&on_node.node)?, on_node)));
        let mut seats = seats.collect::<Option<Vec<_>>>()?;
        if !seats.iter().any(|seat| seat.is_worth_moving) {
            return None;
        }
        let mut has_moved = false;
        for candidate in self.look_ahead(first, others) {
            let (host, inventory) = candidate;
            let is_taken = first.iter().any(|on_node| on_node.node == host.node.name);
            let Some(worst) = seats.iter_mut().filter(|seat| seat.is_worth_moving).max_by_key(|seat| seat.flaws) else {
                break;
            };
            if is_taken || (inventory.is_idle() && !self.may_break_into_idle_node(worst)) {
                continue;
            }
            let Some(trial) = shape.allocate_like(inventory, worst.on_node) else { continue };
            let flaws = Flaws::of(self.resources, inventory, &trial);
            if flaws < worst.flaws {
                *worst = Seat { candidate, flaws, is_worth_moving: !flaws.is_none(), on_node: worst.on_node };
                has_moved = true;
            }
        }
        let chosen = Vec::from_iter(seats.iter().map(|seat| seat.candidate));
        has_moved.then(|| self.lay_out(shape, &chosen, std::iter::empty())).flatten()
    }

    fn seat<'l>(&self, shape: &Shape<'_>, candidate: Candidate<'s, 's>, on_node: &'l NodeAllocation) -> Seat<'s, 'l> {
        let (host, inventory) = candidate;
        let flaws = Flaws::of(self.resources, inventory, on_node);
        // What it would have on the same node with nothing running is as good as such nodes get.
        let at_best =
            || shape.allocate_like(&host.empty, on_node).map(|ideal| Flaws::of(self.resources, &host.empty, &ideal));
        let is_worth_moving = !flaws.is_none()
            && !self.required.contains(host.node.name.as_str())
            && (flaws.stranded_gpus > 0 || at_best().is_some_and(|ideal| ideal < flaws));
        Seat { candidate, on_node, flaws, is_worth_moving }
    }

    /// A job that waits may need that node whole, so it is given up only to save GPUs, or while no other kind waits.
    fn may_break_into_idle_node(&self, seat: &Seat<'_, '_>) -> bool {
        seat.flaws.stranded_gpus > 0 || seat.candidate.1.is_idle() || self.state.queue.groups().nth(1).is_none()
    }
}
