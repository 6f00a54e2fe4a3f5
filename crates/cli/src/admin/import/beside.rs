//! The files that Slurm keeps beside `slurm.conf`, but for `gres.conf` and `topology.conf`.

use super::read::Reader;
use super::{Import, NO_SETTING, Pair, Severity, is_any};

/// Each is named in the report, and none is read.
const UNREAD: &[(&str, &str)] = &[
    ("slurmdbd.conf", "set dbd.database and dbd.purge-after yourself, and bring the users with `sacctmgr load`"),
    ("topology.yaml", "only topology.conf is read; set compute.switches or compute.block on each node"),
    ("cli_filter.lua", "the commands run no script; move its rules to controller.job-submit"),
    ("plugstack.conf", "there are no SPANK plugins"),
    (
        "job_container.conf namespace.yaml",
        "compute.job-tmp gives each job a TMPDIR in compute.tmp-folder, and no namespace",
    ),
    ("oci.conf scrun.lua", "--container runs a bundle with the node's bubblewrap, and there is no scrun"),
    ("burst_buffer.conf burst_buffer.lua", "there are no burst buffers"),
    ("helpers.conf knl.conf knl_generic.conf knl_cray.conf", "no node is rebooted to change its features"),
    ("acct_gather.conf ext_sensors.conf", "energy comes from RAPL and NVML alone, and networks are not measured"),
    ("cgroup_allowed_devices_file.conf", "a job is refused only the devices of generic resources that it lacks"),
    ("mpi.conf nonstop.conf resources.yaml", "Stokehold has no such settings"),
];

pub fn list_unread_files(reader: &mut Reader) {
    for (names, why) in UNREAD {
        for name in names.split(' ') {
            if let Some(path) = reader.beside(name) {
                reader.lose_file(&path, (*why).to_owned());
            }
        }
    }
}

impl Import {
    /// `cgroup.conf`
    pub(super) fn cgroup(&mut self, lines: Vec<Vec<Pair>>) {
        let has_affinity = self.general.get("taskplugin").is_some_and(|pair| pair.value.contains("affinity"));
        for pair in lines.into_iter().flatten() {
            let is_on = is_any(&pair.value, &["yes", "true", "1"]);
            let number = pair.value.parse::<f64>().ok();
            let (severity, why) = match pair.key.to_ascii_lowercase().as_str() {
                "constraincores" if !is_on && !has_affinity => {
                    self.set("compute.bind-cpus", "false");
                    continue;
                }
                "constraincores" | "taskaffinity" => (Severity::Needless, "jobs are kept to their CPUs by default"),
                "constrainramspace" if is_on => (Severity::Needless, "jobs are always held to their memory"),
                "constrainramspace" => (Severity::Lost, "jobs are always held to their memory"),
                "constrainswapspace" if is_on => (Severity::Needless, "jobs are given no swap"),
                "constrainswapspace" => (Severity::Lost, "jobs are given no swap"),
                "constraindevices" if is_on => (Severity::Needless, "jobs are always kept to their own devices"),
                "constraindevices" => (Severity::Lost, "jobs are always kept to their own devices"),
                "alloweddevicesfile" => (Severity::Needless, "only the devices of generic resources are refused"),
                "constrainkmemspace" if !is_on => (Severity::Needless, "it turns nothing on"),
                key if key.contains("kmem") => (Severity::Needless, "a job's memory includes the kernel's"),
                "allowedramspace" | "maxrampercent" if number == Some(100.0) => {
                    (Severity::Needless, "it is so here too")
                }
                "allowedramspace" => (Severity::Lost, "a job's limit is just the memory that it was given"),
                "maxrampercent" => (Severity::Lost, "keep memory from jobs with compute.system-memory"),
                "minramspace" => (Severity::Needless, "a job's limit is for its tasks, and not for what starts them"),
                "allowedswapspace" if number != Some(0.0) => (Severity::Lost, "jobs are given no swap"),
                "allowedswapspace" | "maxswappercent" | "memoryswappiness" => {
                    (Severity::Needless, "jobs are given no swap")
                }
                key if key.starts_with("cgroup") || key.contains("systemd") || key == "enablecontrollers" => {
                    (Severity::Needless, "the helper makes its own cgroups")
                }
                _ => (Severity::Lost, NO_SETTING),
            };
            self.note(severity, &pair, why);
        }
    }
}
