//! A made-up machine for `compute.hardware-root`: a sysfs, device files and a mock NVML, which a test changes as it goes.
//!
//! It has 2 sockets of 2 cores of 2 threads. A suite takes it in with `#[path = "../machine/mod.rs"] mod machine;`.
#![allow(dead_code, reason = "each suite uses its own part")]
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

const MODEL: &str = "NVIDIA A100-SXM4-40GB";
/// What the file of each minor leads to. Jobs can be kept only from real devices, and do without these.
const STAND_INS: [&str; 4] = ["/dev/full", "/dev/zero", "/dev/random", "/dev/tty"];
/// In `Gpu::links`.
pub const SWITCH: u32 = 255;

/// One of NVIDIA's, with 40G.
#[derive(Clone, Default)]
pub struct Gpu {
    /// From 1 to 254. Those from 128 are beside the second socket.
    pub bus: u32,
    /// From 0 to 3.
    pub minor: u32,
    /// In percent.
    pub utilisation: u32,
    pub used_megabytes: u32,
    /// Each with its pid, its percent and its megabytes.
    pub processes: Vec<(u32, u32, u32)>,
    /// The bus at the other end of each.
    pub links: Vec<u32>,
    /// Profiles, such as `3g.20gb`. With any, the GPU is in MIG mode.
    pub instances: Vec<&'static str>,
    pub is_lost: bool,
}

impl Gpu {
    pub fn at(bus: u32, minor: u32) -> Self {
        Self { bus, minor, ..Self::default() }
    }

    pub fn uuid(&self) -> String {
        format!("GPU-{:02x}", self.bus)
    }

    /// Its lines in the mock's file.
    fn state(&self) -> String {
        let Self { bus, minor, utilisation, used_megabytes, .. } = self;
        let uuid = self.uuid();
        let state = match self {
            Self { is_lost: true, .. } => "lost",
            Self { instances, .. } if !instances.is_empty() => "mig",
            _ => "ok",
        };
        let mut lines = format!("gpu {bus} {minor} {uuid} 40960 {utilisation} {used_megabytes} {state} {MODEL}\n");
        for peer in &self.links {
            lines += &format!("link {bus} {peer}\n");
        }
        for (id, profile) in (1..).zip(&self.instances) {
            lines += &format!("mig {bus} {id} MIG-{bus:02x}-{id} 5120 {MODEL} MIG {profile}\n");
        }
        for (pid, percent, megabytes) in &self.processes {
            lines += &format!("process {uuid} {pid} {percent} {megabytes}\n");
        }
        lines
    }
}

pub struct Machine {
    root: TempDir,
}

impl Machine {
    pub fn new(gpus: &[Gpu]) -> Self {
        let machine = Self { root: tempfile::tempdir_in("/tmp").unwrap() };
        fs::set_permissions(&machine.root, fs::Permissions::from_mode(0o755)).unwrap();
        machine.write("sys/devices/system/cpu/online", "0-7\n");
        for cpu in 0..8 {
            let topology = format!("sys/devices/system/cpu/cpu{cpu}/topology");
            machine.write(&format!("{topology}/physical_package_id"), &format!("{}\n", cpu % 2));
            machine.write(&format!("{topology}/thread_siblings_list"), &format!("{},{}\n", cpu % 4, cpu % 4 + 4));
        }
        machine.write("lib/nvml.c", include_str!("nvml.c"));
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o", "libnvidia-ml.so.1", "nvml.c"]).current_dir(machine.path("lib"));
        assert!(cc.arg(format!("-DSTATE={:?}", machine.path("nvml"))).status().unwrap().success());
        machine.set(gpus);
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Those of `stokehold dev` for nodes that detect this machine, and read its GPUs each second.
    pub fn options(&self) -> Vec<String> {
        let root = format!("hardware-root={}", self.root.path().display());
        let settings =
            [&root, "sockets=auto", "threads-per-core=auto", "gres=auto", "detect-gpus=true", "gpu-interval=1"];
        settings.iter().map(|setting| format!("--set=compute.{setting}")).collect()
    }

    /// These are now its GPUs, which NVML lists in this order. The files of those that it had before stay.
    pub fn set(&self, gpus: &[Gpu]) {
        let mut capabilities = String::new();
        for gpu in gpus {
            self.link(&format!("dev/nvidia{}", gpu.minor), STAND_INS[gpu.minor as usize]);
            let cpus = if gpu.bus < 128 { "0,2,4,6\n" } else { "1,3,5,7\n" };
            self.write(&format!("sys/bus/pci/devices/0000:{:02x}:00.0/local_cpulist", gpu.bus), cpus);
            for id in 1..=gpu.instances.len() as u32 {
                let first = gpu.minor * 100 + id * 10;
                for (name, minor) in [("access", first), ("ci0/access", first + 1)] {
                    capabilities += &format!("gpu{}/gi{id}/{name} {minor}\n", gpu.minor);
                    self.link(&format!("dev/nvidia-caps/nvidia-cap{minor}"), "/dev/ptmx");
                }
            }
        }
        self.write("proc/driver/nvidia-caps/mig-minors", &capabilities);
        self.tell_nvml(&gpus.iter().map(Gpu::state).collect::<String>());
        self.list_in_proc(gpus);
    }

    fn list_in_proc(&self, gpus: &[Gpu]) {
        let driver = "proc/driver/nvidia/gpus";
        let address = |gpu: &Gpu| format!("0000:{:02x}:00.0", gpu.bus);
        fs::create_dir_all(self.path(driver)).unwrap();
        for entry in fs::read_dir(self.path(driver)).unwrap().flatten() {
            if gpus.iter().all(|gpu| entry.file_name() != *address(gpu)) {
                fs::remove_dir_all(entry.path()).unwrap();
            }
        }
        for gpu in gpus {
            let information =
                format!("Model: \t\t {MODEL}\nGPU UUID: \t {}\nDevice Minor: \t {}\n", gpu.uuid(), gpu.minor);
            self.write(&format!("{driver}/{}/information", address(gpu)), &information);
        }
    }

    fn link(&self, name: &str, device: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if !path.is_symlink() {
            std::os::unix::fs::symlink(device, path).unwrap();
        }
    }

    /// In the form that `nvml.c` describes.
    pub fn tell_nvml(&self, state: &str) {
        self.write("nvml", state);
    }

    /// At one stroke, as the watcher may be reading.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(self.path("draft"), text).unwrap();
        fs::rename(self.path("draft"), path).unwrap();
    }
}
