//! The options that ask for GPUs and other generic resources.
//!
//! `--gres` and `--gpus-per-node` are two names for a node's GPUs, as `--tres-per-task` and `--gpus-per-task` are for a
//! task's. Within one source, different resources add up, and a second count of the same ones corrects the first.

use api::resources;
use model::grammar::gres::{self, GPU};
use model::{Gres, GresBinding, GresRequest, GresScope, ParseError, RefusalKind, Text};

use super::error::SubmitError;
use super::options::Options;
use super::values;
use crate::Error;
use crate::getopt::utf8;

const OPPOSITE_FLAGS: [[&str; 2]; 2] =
    [["enforce-binding", "disable-binding"], ["one-task-per-sharing", "multiple-tasks-per-sharing"]];

/// A request, with the option that made it.
#[derive(Debug)]
pub struct Named {
    option: &'static str,
    pub request: GresRequest,
}

pub fn gres(options: &mut Options, value: &Text) -> Result<(), Error> {
    let asked = gres::list(utf8(value)?).map_err(|cause| RefusalKind::InvalidGres.because(cause))?;
    options.step.no_gres = value.0.eq_ignore_ascii_case(b"none");
    if options.step.no_gres {
        options.devices.retain(|named| named.request.per != GresScope::Node);
    }
    add(options, "gres", GresScope::Node, asked);
    Ok(())
}

pub fn tres_per_task(options: &mut Options, value: &Text) -> Result<(), Error> {
    let (cpus, devices): (Vec<Gres>, _) =
        gres::list(utf8(value)?)?.into_iter().partition(|gres: &Gres| gres.name == "cpu");
    for cpus in cpus {
        values::cpus_per_task(options, &cpus.count.to_string().into())?;
    }
    add(options, "tres-per-task", GresScope::Task, devices);
    Ok(())
}

pub fn gpus(options: &mut Options, per: GresScope, value: &Text) -> Result<(), Error> {
    let one = |item: String| match format!("{GPU}:{}", item.strip_prefix("gpu:").unwrap_or(&item)).parse::<Gres>() {
        Ok(gres) if gres.kind.is_none() || item.contains(':') => Ok(gres),
        _ => Err(ParseError::malformed(&item, "a count of GPUs such as 2 or a100:2")),
    };
    let asked = values::names(value)?.into_iter().map(one).collect::<Result<_, _>>()?;
    let option = match per {
        GresScope::Job => "gpus",
        GresScope::Node => "gpus-per-node",
        GresScope::Socket => "gpus-per-socket",
        GresScope::Task => "gpus-per-task",
    };
    add(options, option, per, asked);
    Ok(())
}

pub fn flags(options: &mut Options, value: &Text) -> Result<(), Error> {
    let flags = values::names(&value.0.to_ascii_lowercase().into())?;
    for [first, second] in OPPOSITE_FLAGS {
        if [first, second].iter().all(|opposite| flags.iter().any(|flag| flag == opposite)) {
            return Err(SubmitError::OppositeFlags { first, second }.into());
        }
    }
    let is_repeat = options.has_given("gres-flags");
    let hardware = &mut *options.resources.hardware;
    if !is_repeat {
        hardware.gres_binding = GresBinding::Preferred;
        hardware.one_task_per_gpu = false;
    }
    for flag in flags {
        match flag.as_str() {
            "enforce-binding" => hardware.gres_binding = GresBinding::Enforced,
            "disable-binding" => hardware.gres_binding = GresBinding::Disabled,
            "one-task-per-sharing" => hardware.one_task_per_gpu = true,
            "multiple-tasks-per-sharing" => hardware.one_task_per_gpu = false,
            // Devices are fenced for the job as a whole, so its tasks can always reach one another's.
            "allow-task-sharing" => {}
            _ => {
                let expected = "one of enforce-binding, disable-binding, one-task-per-sharing, \
                                multiple-tasks-per-sharing and allow-task-sharing";
                return Err(ParseError::malformed(&flag, expected).into());
            }
        }
    }
    Ok(())
}

fn add(options: &mut Options, option: &'static str, per: GresScope, asked: Vec<Gres>) {
    let mut earlier = std::mem::take(&mut options.devices);
    let is_asked_anew = |old: &GresRequest| old.per == per && asked.iter().any(|gres| gres.name == old.gres.name);
    earlier.retain(|old| options.has_given(old.option) || !(old.option == option || is_asked_anew(&old.request)));
    for gres in asked {
        let asked = GresRequest { gres, per };
        let same: Vec<Named> =
            earlier.extract_if(.., |old| resources::are_same_devices(&old.request, &asked)).collect();
        let gres = &asked.gres;
        let count = same.iter().map(|old| old.request.gres.count).reduce(u32::saturating_add);
        if count == Some(gres.count) && gres.kind.is_none() {
            // It says nothing new, and the earlier words may name kinds.
            options.devices.extend(same);
            continue;
        }
        if count.is_some_and(|count| count != gres.count) {
            for old in same {
                options.warn(format!(
                    "{gres} of --{option} replaces the earlier {} of --{}",
                    old.request.gres, old.option
                ));
            }
        }
        options.devices.push(Named { option, request: asked });
    }
    options.devices.splice(..0, earlier);
}

#[cfg(test)]
mod tests {
    use crate::submit::Front;
    use crate::submit::reader::tests::read;

    /// The requests, and after them a `!` for each warning.
    fn asked(header: &str, line: &str) -> String {
        let options = read(Front::Sbatch, header, line).unwrap();
        let requests = options.devices.iter().map(|named| format!("{}/{}", named.request.gres, named.request.per));
        requests.chain(options.warnings.iter().map(|_| "!".to_owned())).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn different_resources_add_up_within_a_source() {
        assert_eq!(asked("#SBATCH --gres=gpu:2\n#SBATCH --gres=fpga\n#SBATCH --gres=", ""), "gpu:2/node fpga:1/node");
        assert_eq!(asked("", "--gres=gpu:a100:1 --gres=gpu:v100:1"), "gpu:a100:1/node gpu:v100:1/node");
        assert_eq!(asked("", "--gpus-per-task=1 --tres-per-task=cpu=2,gres/fpga=1"), "gpu:1/task fpga:1/task");
    }

    #[test]
    fn flags_add_up_within_a_source_unless_they_are_opposites() {
        let flags = |header, line| {
            let hardware = read(Front::Sbatch, header, line)?.resources.hardware;
            Ok::<_, String>((hardware.gres_binding.name(), hardware.one_task_per_gpu))
        };
        let header = "#SBATCH --gres-flags=Enforce-Binding\n#SBATCH --gres-flags=one-task-per-sharing";
        assert_eq!(flags(header, ""), Ok(("enforce-binding", true)));
        assert_eq!(flags(header, "--gres-flags=disable-binding"), Ok(("disable-binding", false)));
        assert!(flags("", "--gres-flags=enforce-binding,disable-binding").unwrap_err().contains("mutually exclusive"));
    }

    #[test]
    fn the_same_gpus_are_counted_once_and_keep_their_kind() {
        assert_eq!(asked("", "--gres=gpu:a100:2 --gpus-per-node=2"), "gpu:a100:2/node");
        assert_eq!(asked("", "--gpus-per-node=2 --gres=gpu:a100:2"), "gpu:a100:2/node");
        assert_eq!(asked("", "--gres=gpu:1,fpga --gpus-per-node=2 -G4"), "fpga:1/node gpu:2/node gpu:4/job !");
    }

    #[test]
    fn a_later_source_replaces_what_the_same_option_said_and_the_same_gpus() {
        assert_eq!(asked("#SBATCH --gres=gpu:2", "--gres=fpga"), "fpga:1/node");
        assert_eq!(asked("#SBATCH --gpus-per-node=2", "--gres=fpga"), "gpu:2/node fpga:1/node");
        assert_eq!(asked("#SBATCH --gres=gpu:a100:2,fpga", "--gpus-per-node=v100:1"), "fpga:1/node gpu:v100:1/node");
        assert_eq!(asked("#SBATCH --gpus-per-node=2", "--gres=none"), "");
    }
}
