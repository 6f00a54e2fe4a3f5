//! What a step's tasks used: the least, the most, the mean and the sum, and which task on which node that was.

use api::StepView;
use model::grammar::duration::padded;
use model::{Extreme, Spread, Usage};

use super::line::Line;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    Cpu,
    Read,
    GpuMemory,
    /// In hundredths of a percent.
    GpuUtilisation,
    Memory,
    Pages,
    Mapped,
    Written,
}

/// Those of the fields `TRESUsageIn*` and `TRESUsageOut*`.
pub const IN: &[Figure] = &[
    Figure::Cpu,
    Figure::Read,
    Figure::GpuMemory,
    Figure::GpuUtilisation,
    Figure::Memory,
    Figure::Pages,
    Figure::Mapped,
];
pub const OUT: &[Figure] = &[Figure::Written];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Of {
    Least,
    Most,
    Mean,
    Sum,
}

/// Which part of a reading is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Value,
    Node,
    Task,
}

pub struct Reading<'a> {
    pub value: u64,
    pub node: Option<&'a str>,
    pub task: Option<u32>,
}

impl Figure {
    pub fn tres(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Read | Self::Written => "fs/disk",
            Self::GpuMemory => "gres/gpumem",
            Self::GpuUtilisation => "gres/gpuutil",
            Self::Memory => "mem",
            Self::Pages => "pages",
            Self::Mapped => "vmem",
        }
    }

    /// A value in the unit that Slurm counts it in: CPU time in milliseconds, and utilisation in percent.
    pub fn count(self, value: u64) -> u64 {
        match self {
            Self::Cpu => value / 1000,
            Self::GpuUtilisation => value.saturating_add(50) / 100,
            _ => value,
        }
    }

    fn spread(self, step: &StepView, usage: &Usage) -> Option<Spread> {
        let tasks = usage.tasks.as_deref().copied().unwrap_or_default();
        let alone = |value| (step.allocation.task_count() == 1).then(|| Spread::of(0, value));
        match self {
            Self::Cpu => tasks.cpu_micros.or(alone(usage.cpu_micros())),
            // The task that was not heard of may well be the one that took the memory.
            Self::Memory => {
                tasks.resident.filter(|all| all.count >= step.allocation.task_count()).or(alone(usage.peak_memory))
            }
            Self::GpuMemory => usage.gpus.as_ref()?.memory,
            Self::GpuUtilisation => usage.gpus.as_ref()?.utilisation,
            Self::Read => tasks.read,
            Self::Pages => tasks.faults,
            Self::Mapped => tasks.mapped,
            Self::Written => tasks.written,
        }
    }

    /// Where the tasks were not measured, as in records of earlier releases, the nodes' figures stand in.
    pub fn read<'a>(self, of: Of, step: &'a StepView, usage: &'a Usage) -> Option<Reading<'a>> {
        let plain = |value| Reading { value, node: None, task: None };
        let at = |Extreme { value, task }| {
            let allocation = step
                .allocation
                .nodes
                .iter()
                .find(|allocation| allocation.tasks.contains(task) || step.allocation.nodes.len() == 1);
            Reading { value, node: allocation.map(|allocation| allocation.node.as_str()), task: Some(task) }
        };
        let tasks = u64::from(step.allocation.task_count().max(1));
        Some(match (self, of, self.spread(step, usage)) {
            (Self::Cpu, Of::Sum, _) => plain(usage.cpu_micros()),
            (Self::Cpu, Of::Mean, _) => plain(usage.cpu_micros() / tasks),
            (Self::Memory, Of::Sum, _) => plain(usage.total_memory),
            (_, Of::Least, Some(spread)) => at(spread.least),
            (_, Of::Most, Some(spread)) => at(spread.most),
            (_, Of::Mean, Some(spread)) => plain(spread.mean()),
            (_, Of::Sum, Some(spread)) => plain(spread.total),
            (Self::Memory, Of::Mean, None) => plain(usage.total_memory / tasks),
            (Self::Memory, Of::Most, None) => {
                let allocation =
                    step.allocation.nodes.iter().find(|allocation| Some(&allocation.node) == usage.peak_node.as_ref());
                let task = allocation
                    .filter(|allocation| allocation.tasks.len() == 1)
                    .and_then(|allocation| allocation.tasks.first());
                Reading { value: usage.peak_memory, node: usage.peak_node.as_deref(), task }
            }
            (.., None) => return None,
        })
    }
}

impl Line<'_> {
    /// For a field such as `MaxRSS` or `MinCPUTask`.
    pub fn figure(&self, figure: Figure, of: Of, part: Part) -> String {
        self.part(figure, of, part).unwrap_or_default()
    }

    /// For a field such as `MaxDiskRead`, which `sacct` has in megabytes.
    pub fn traffic(&self, figure: Figure, of: Of) -> String {
        self.measured(|step, usage| Some(self.style.units.traffic(figure.read(of, step, usage)?.value)))
    }

    /// As `cpu=00:00:01,mem=56M`.
    pub fn figures(&self, figures: &[Figure], of: Of, part: Part) -> String {
        let entry = |figure: &Figure| Some(format!("{}={}", figure.tres(), self.part(*figure, of, part)?));
        figures.iter().filter_map(entry).collect::<Vec<_>>().join(",")
    }

    fn part(&self, figure: Figure, of: Of, part: Part) -> Option<String> {
        let Reading { value, node, task } = figure.read(of, self.step?, self.usage?)?;
        Some(match (part, figure) {
            (Part::Node, _) => node?.to_owned(),
            (Part::Task, _) => task?.to_string(),
            (Part::Value, Figure::Cpu) => padded(value / 1_000_000),
            (Part::Value, Figure::Memory | Figure::Mapped | Figure::GpuMemory) => self.style.units.bytes(value),
            (Part::Value, Figure::GpuUtilisation) => figure.count(value).to_string(),
            (Part::Value, Figure::Read | Figure::Pages | Figure::Written) => value.to_string(),
        })
    }
}

#[cfg(test)]
mod tests {
    use api::JobView;
    use model::{IndexSet, NodeAllocation, StepGpuUsage, TaskUsage, Time};

    use super::*;
    use crate::slurm::sacct::fields::FIELDS;
    use crate::slurm::sacct::format;
    use crate::slurm::sacct::line::Style;

    fn shown(format: &str, usage: &Usage) -> String {
        let allocation = |node: &str, tasks| NodeAllocation { node: node.into(), tasks, ..NodeAllocation::default() };
        let allocations = vec![allocation("a", IndexSet::counted(0, 2)), allocation("b", IndexSet::single(2))];
        let job = JobView::default();
        let step = StepView { allocation: allocations.into(), ..StepView::default() };
        let style = Style::default();
        let line = Line { step: Some(&step), usage: Some(usage), ..Line::of("", &job, Time(0), &style) };
        format::columns(format, FIELDS)
            .unwrap()
            .iter()
            .map(|column| (column.field)(&line))
            .collect::<Vec<_>>()
            .join("|")
    }

    #[test]
    fn the_extremes_name_their_task_and_its_node_and_older_records_show_the_nodes_figures() {
        const FORMAT: &str = "MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,MinCPU,MinCPUNode,MinCPUTask,AveCPU,MaxDiskWrite";
        let peak_memory = 8 << 20;
        let total_memory = 12 << 20;
        let peak_node = Some("a".into());
        let mut usage = Usage { user_micros: 9_000_000, peak_memory, total_memory, peak_node, ..Usage::default() };
        assert_eq!(shown(FORMAT, &usage), "8M|a||4M||||00:00:03|");
        for (task, seconds, megabytes) in [(0, 5, 2), (1, 1, 3), (2, 3, 4)] {
            let cpu_micros = Some(Spread::of(task, seconds * 1_000_000));
            let size = Spread::of(task, megabytes << 20);
            let one = TaskUsage { cpu_micros, resident: Some(size), written: Some(size), ..TaskUsage::default() };
            usage.tasks.get_or_insert_default().add(&one);
        }
        assert_eq!(shown(FORMAT, &usage), "4M|b|2|3M|00:00:01|a|1|00:00:03|4.00M");
        let tres = shown("TRESUsageInMax,TRESUsageInMaxTask,TRESUsageInMinNode,TRESUsageOutTot", &usage);
        assert_eq!(tres, "cpu=00:00:05,mem=4M|cpu=0,mem=2|cpu=a,mem=a|fs/disk=9437184");
    }

    #[test]
    fn gpus_are_shown_as_slurm_shows_them_and_only_as_far_as_they_were_measured() {
        let mut usage = Usage::default();
        assert_eq!(shown("TRESUsageInMin", &usage), "");
        for (task, hundredths, megabytes) in [(0, 9950, 15114), (2, 1049, 2)] {
            let utilisation = Some(Spread::of(task, hundredths));
            let memory = Some(Spread::of(task, megabytes << 20));
            usage.gpus.get_or_insert_default().add(&StepGpuUsage { utilisation, memory });
        }
        let least = shown("TRESUsageInMin,TRESUsageInMinNode", &usage);
        assert_eq!(least, "gres/gpumem=2M,gres/gpuutil=10|gres/gpumem=b,gres/gpuutil=b");
        assert_eq!(shown("TRESUsageInTot", &usage), "cpu=00:00:00,gres/gpumem=15116M,gres/gpuutil=110,mem=0");
        usage.gpus.as_mut().unwrap().utilisation = None;
        assert_eq!(shown("TRESUsageInAve", &usage), "cpu=00:00:00,gres/gpumem=7558M,mem=0");
    }
}
