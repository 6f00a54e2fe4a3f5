//! Goes through a slice of each node's time, from one change to the next: what it cost, and what became of it.

use std::collections::BTreeMap;
use std::ops::Range;

use api::{Capacity, NodeBill};
use model::grammar::gres::GPU;
use model::{Job, Money, NodeAllocation, NodeSpec, Reservation, ReservationFlag, Time};
use store::accounts::costs::{NodeCondition, Period};

use super::charge::{HOUR_MS, Pricer, millis, stints, within};

const CPU: &str = "cpu";
const DAY_MS: i64 = 86_400_000;

/// Amounts of trackable resources. A name may come twice.
fn amounts<'g>(
    cpus: u64,
    megabytes: u64,
    gres: impl Iterator<Item = (&'g str, Option<&'g str>, u64)>,
) -> Vec<(String, f64)> {
    let mut all = Vec::from(
        [(CPU, cpus), ("mem", megabytes), ("billing", cpus), ("node", 1)]
            .map(|(name, count)| (name.to_owned(), count as f64)),
    );
    for (name, kind, count) in gres {
        all.push((format!("gres/{name}"), count as f64));
        all.extend(kind.map(|kind| (format!("gres/{name}:{kind}"), count as f64)));
    }
    all
}

pub fn of_share(share: &NodeAllocation) -> Vec<(String, f64)> {
    let gres = share.gres.iter().map(|gres| (gres.name.as_str(), gres.kind.as_deref(), gres.indices.len()));
    amounts(share.cpus.len(), share.memory.0, gres)
}

fn of_node(spec: &NodeSpec) -> Vec<(String, f64)> {
    let gres = spec.inventory.gres.iter().map(|gres| (gres.name.as_str(), gres.kind.as_deref(), gres.count.into()));
    amounts(spec.inventory.cpus.into(), spec.inventory.memory.0, gres)
}

/// What holds on a node for a while.
#[derive(Clone, Copy)]
enum Layer<'a> {
    Price(Money),
    Job(&'a NodeAllocation),
    NodeCondition(NodeCondition),
    Reserved { for_maintenance: bool },
}

/// The layers that hold now. Each count goes up by one where a layer begins, and down where it ends.
#[derive(Default)]
struct State {
    price: Option<Money>,
    /// The jobs' largest parts, over the product of all the node's sizes, so that their sum is exact.
    parts: i128,
    /// What the node has of each resource, and what jobs have of that.
    resources: BTreeMap<String, (f64, f64)>,
    jobs: i32,
    down: i32,
    drained: i32,
    asleep: i32,
    reserved: i32,
    maintained: i32,
}

pub struct Slice<'a> {
    pub window: Range<Time>,
    pub jobs: &'a [Job],
    pub conditions: &'a [Period<NodeCondition>],
    pub reservations: &'a [Period<Reservation>],
    /// Only if the resources are asked for: by the start of each hour, the CPU-seconds that jobs waited for in it.
    pub waits: Option<&'a BTreeMap<Time, f64>>,
    pub now: Time,
}

#[derive(Default)]
struct Sums {
    /// In billionths times milliseconds over an hour's, so that they are rounded once.
    cost: u128,
    overlap: u128,
    unpriced_ms: u128,
    capacity: BTreeMap<String, Capacity>,
    /// Idle CPU-seconds, for the hours in which jobs waited.
    idle: BTreeMap<Time, f64>,
}

/// The times at which a reservation held in the window.
fn occurrences(period: &Period<Reservation>, window: &Range<Time>) -> Vec<Range<Time>> {
    let Some(window) = within(&(period.started..period.ended), window) else { return Vec::new() };
    let Reservation { start, end, flags, .. } = &period.value;
    let repeats = [(ReservationFlag::Daily, DAY_MS), (ReservationFlag::Weekly, 7 * DAY_MS)];
    let Some((_, every)) = repeats.into_iter().find(|(flag, _)| flags.contains(flag) && *end != Time::NEVER) else {
        return within(&(*start..*end), &window).into_iter().collect();
    };
    let shifts = (window.start.0.saturating_sub(end.0).max(0) / every..).map(|turn| turn.saturating_mul(every));
    let times = shifts.map(|shift| Time(start.0.saturating_add(shift))..Time(end.0.saturating_add(shift)));
    times.take_while(|time| time.start < window.end).filter_map(|time| within(&time, &window)).collect()
}

fn hour(start: Time) -> Range<Time> {
    start..start.plus_seconds(3600)
}

impl Slice<'_> {
    pub fn sweep(&self, pricer: &Pricer<'_>) -> (NodeBill, Vec<Capacity>) {
        let mut layers: BTreeMap<&str, Vec<(Range<Time>, Layer<'_>)>> = BTreeMap::new();
        for job in self.jobs {
            for stint in stints(job, &self.window) {
                job.allocated()
                    .iter()
                    .for_each(|share| layers.entry(&share.node).or_default().push((stint.clone(), Layer::Job(share))));
            }
        }
        for period in self.conditions {
            layers
                .entry(&period.name)
                .or_default()
                .push((period.started..period.ended, Layer::NodeCondition(period.value)));
        }
        // As in Slurm, one that was made over running jobs is not counted.
        for period in
            self.reservations.iter().filter(|period| !period.value.flags.contains(&ReservationFlag::IgnoreJobs))
        {
            let layer = Layer::Reserved { for_maintenance: period.value.flags.contains(&ReservationFlag::Maintenance) };
            for time in occurrences(period, &self.window) {
                period.value.nodes.iter().for_each(|node| layers.entry(node).or_default().push((time.clone(), layer)));
            }
        }
        let mut sums = Sums::default();
        for size in pricer.sizes.values().flatten() {
            let Some(window) = within(&(size.started..size.ended), &self.window) else { continue };
            let prices = pricer.book.pieces(size.value.pricing.as_ref(), window.clone());
            let prices = prices.into_iter().filter_map(|(piece, price)| Some((piece, Layer::Price(price?))));
            let layers = layers.get(size.name.as_str()).into_iter().flatten().cloned().chain(prices);
            self.node(&size.value, &window, layers, &mut sums);
        }
        self.count_waits(&mut sums);
        let [cost, overlap] = [sums.cost, sums.overlap].map(|sum| Money(1).part(sum, HOUR_MS));
        let capacity = sums.capacity.into_iter().map(|(tres, capacity)| Capacity { tres, ..capacity }).collect();
        (NodeBill { cost, overlap, unpriced_ms: sums.unpriced_ms.try_into().unwrap_or(u64::MAX) }, capacity)
    }

    fn node<'l>(
        &self,
        spec: &NodeSpec,
        window: &Range<Time>,
        layers: impl Iterator<Item = (Range<Time>, Layer<'l>)>,
        sums: &mut Sums,
    ) {
        let layers = layers.filter_map(|(time, layer)| Some((within(&time, window)?, layer)));
        let mut edges: Vec<_> =
            layers.flat_map(|(time, layer)| [(time.start, 1, layer), (time.end, -1, layer)]).collect();
        edges.sort_by_key(|(time, step, _)| (*time, *step));
        let gpus: u64 =
            spec.inventory.gres.iter().filter(|gres| gres.name == GPU).map(|gres| u64::from(gres.count)).sum();
        let whole = [spec.inventory.cpus.into(), spec.inventory.memory.0, gpus]
            .iter()
            .fold(1_i128, |all, one| all.saturating_mul((*one).max(1).into()));
        let (mut state, mut from) = (State::default(), window.start);
        if self.waits.is_some() {
            of_node(spec).into_iter().for_each(|(name, count)| state.resources.entry(name).or_default().0 += count);
        }
        for (time, step, layer) in edges {
            self.count(&state, whole, std::mem::replace(&mut from, time)..time, sums);
            state.change(spec, whole, layer, step);
        }
        self.count(&state, whole, from..window.end, sums);
    }

    fn count(&self, state: &State, whole: i128, time: Range<Time>, sums: &mut Sums) {
        let (length, is_awake) = (millis(&time), state.asleep == 0);
        if length == 0 {
            return;
        }
        if let Some(price) = state.price {
            let excess = state.parts.saturating_sub(if is_awake { whole } else { 0 }).max(0);
            let over = |price: Money| u128::from(price.0).saturating_mul(length);
            sums.cost = sums.cost.saturating_add(if is_awake { over(price) } else { 0 });
            sums.overlap = sums.overlap.saturating_add(over(price.part(excess.unsigned_abs(), whole.unsigned_abs())));
        } else if is_awake {
            sums.unpriced_ms += length;
        }
        let seconds = length as f64 / 1000.0;
        for (name, (had, given)) in &state.resources {
            let (capacity, given) = (sums.capacity.entry(name.clone()).or_default(), given.clamp(0.0, *had));
            let rest = had - given;
            capacity.reported += had * seconds;
            capacity.allocated += given * seconds;
            if !is_awake || state.maintained > 0 {
                capacity.planned_down += rest * seconds;
            } else if state.down > 0 || (state.drained > 0 && state.jobs == 0) {
                capacity.down += rest * seconds;
            } else if state.reserved > 0 {
                capacity.allocated += rest * seconds;
            } else if let Some(waits) = self.waits.filter(|_| name == CPU && rest > 0.0) {
                for start in
                    waits.range(Time(time.start.0.saturating_sub(HOUR_MS as i64))..time.end).map(|(start, _)| *start)
                {
                    let idle = within(&hour(start), &time).map_or(0, |part| millis(&part));
                    *sums.idle.entry(start).or_default() += rest * idle as f64 / 1000.0;
                }
            }
        }
    }

    /// An hour's waits are spread evenly over as much of it as has passed.
    fn count_waits(&self, sums: &mut Sums) {
        let (Some(waits), Some(cpus)) = (self.waits, sums.capacity.get_mut(CPU)) else { return };
        for (start, waited) in waits {
            let Some(passed) = within(&hour(*start), &(*start..self.now)) else { continue };
            let part = within(&passed, &self.window).map_or(0, |part| millis(&part)) as f64 / millis(&passed) as f64;
            let planned = sums.idle.get(start).map_or(0.0, |idle| idle.min(waited * part));
            cpus.planned += planned;
            cpus.overcommitted += waited * part - planned;
        }
    }
}

impl State {
    /// `step` is 1 where the layer begins, and -1 where it ends.
    fn change(&mut self, spec: &NodeSpec, whole: i128, layer: Layer<'_>, step: i32) {
        match layer {
            Layer::Price(price) => self.price = (step > 0).then_some(price),
            Layer::Reserved { for_maintenance: true } => self.maintained += step,
            Layer::Reserved { for_maintenance: false } => self.reserved += step,
            Layer::NodeCondition(condition) => {
                self.down += step * i32::from(condition.down);
                self.drained += step * i32::from(condition.drained || condition.faulty);
                self.asleep += step * i32::from(condition.asleep);
            }
            Layer::Job(share) => {
                let (part, of) = share.largest_part(spec);
                self.parts = self.parts.saturating_add(whole / i128::from(of) * i128::from(part) * i128::from(step));
                self.jobs += step;
                for (name, count) in if self.resources.is_empty() { Vec::new() } else { of_share(share) } {
                    self.resources.entry(name).and_modify(|(_, given)| *given += count * f64::from(step));
                }
            }
        }
    }
}
