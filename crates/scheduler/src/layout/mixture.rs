//! Shares a job's pooled devices out among nodes where no simple order of the nodes will do.
//!
//! That is so when the nodes with the most CPUs have too few devices and the others too few CPUs, and when the tasks
//! that a node can carry depend on how many devices it gives.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::demand::Load;

/// The most partial choices that are tried, so that a job of thousands of unlike nodes cannot hold up the scheduler.
const EFFORT: usize = 200_000;

/// A node's number and its load, after those that were chosen before it.
struct Choice {
    node: usize,
    load: Load,
    earlier: Option<Rc<Choice>>,
}

/// Nodes whose loads have exactly the devices of `total`, and at least its tasks. Each node has a list of the loads that
/// it can carry, and the first `required` must be used.
pub fn choose(
    nodes: &[Vec<Load>],
    required: usize,
    counts: RangeInclusive<u32>,
    total: Load,
) -> Option<Vec<(usize, Load)>> {
    // By the numbers of nodes and of devices, the choice with the most tasks.
    let mut best = BTreeMap::from([((0, 0), (0, None::<Rc<Choice>>))]);
    let mut seen = BTreeMap::<&[Load], u32>::new();
    let mut effort = 0;
    for (node, loads) in nodes.iter().enumerate() {
        let alike = seen.entry(loads).or_default();
        *alike += 1;
        if node >= required && *alike > *counts.end() {
            continue;
        }
        effort += best.len() * loads.len();
        if effort > EFFORT {
            return None;
        }
        let before = if node < required { std::mem::take(&mut best) } else { best.clone() };
        for ((count, pooled), (tasks, earlier)) in before.into_iter().filter(|((count, _), _)| count < counts.end()) {
            for load in loads {
                let sum = load.plus(Load { tasks, pooled });
                let key = (count + 1, sum.pooled);
                if sum.pooled <= total.pooled && best.get(&key).is_none_or(|(most, _)| *most < sum.tasks) {
                    best.insert(
                        key,
                        (sum.tasks, Some(Rc::new(Choice { node, load: *load, earlier: earlier.clone() }))),
                    );
                }
            }
        }
        let complete = best.iter().filter(|((count, pooled), _)| counts.contains(count) && *pooled == total.pooled);
        let enough = complete.map(|(_, choice)| choice).find(|(tasks, _)| *tasks >= total.tasks);
        if let Some((_, last)) = enough.filter(|_| node + 1 >= required) {
            let chain = std::iter::successors(last.as_deref(), |choice| choice.earlier.as_deref());
            return Some(chain.map(|choice| (choice.node, choice.load)).collect());
        }
    }
    None
}
