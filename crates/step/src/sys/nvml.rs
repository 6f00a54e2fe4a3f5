//! The few calls of NVIDIA's management library that the GPU watcher makes, as `nvml.h` declares them.
//!
//! The library comes with the driver, so it is loaded at run time, and a call that an old one lacks simply fails.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;
use model::IndexSet;

pub const LIBRARY: &str = "libnvidia-ml.so.1";
/// `NVML_NVLINK_MAX_LINKS`
const LINKS: c_uint = 36;
/// `NVML_NVLINK_DEVICE_TYPE_SWITCH`
const SWITCH: c_uint = 2;
/// `NVML_DEVICE_NAME_V2_BUFFER_SIZE`, which is also that for a UUID.
const TEXT_BYTES: usize = 96;
/// Of a mask of CPUs.
const MASK_WORDS: usize = 128;
/// The processes or samples that are first made room for, and the most.
const LIST_ROOM: [usize; 2] = [256, 16_384];

/// An `nvmlReturn_t` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(c_int);

impl Status {
    pub const NOT_FOUND: Self = Self(6);
    const INSUFFICIENT_SIZE: Self = Self(7);
    const FUNCTION_NOT_FOUND: Self = Self(13);
    pub const GPU_IS_LOST: Self = Self(15);
    pub const RESET_REQUIRED: Self = Self(16);
}

/// `nvmlPciInfo_t`
#[repr(C)]
#[derive(Default)]
struct PciInfo {
    legacy_id: [u8; 16],
    domain: c_uint,
    bus: c_uint,
    device: c_uint,
    device_id: c_uint,
    subsystem_id: c_uint,
    id: [u8; 32],
}

/// `nvmlMemory_t`, in bytes.
#[repr(C)]
#[derive(Default)]
pub struct Memory {
    pub total: u64,
    free: u64,
    pub used: u64,
}

/// `nvmlMemory_v2_t`, which does not count what the driver keeps for itself as used.
#[repr(C)]
#[derive(Default)]
struct MemoryV2 {
    version: c_uint,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

/// `nvmlProcessInfo_v2_t`
#[repr(C)]
#[derive(Clone, Default)]
pub struct Process {
    pub pid: c_uint,
    /// All ones where it is not known.
    pub used_bytes: u64,
    instance_ids: [c_uint; 2],
}

/// `nvmlProcessUtilizationSample_t`
#[repr(C)]
#[derive(Clone, Default)]
pub struct Sample {
    pub pid: c_uint,
    pub timestamp: u64,
    pub utilisation: c_uint,
    memory_and_video: [c_uint; 3],
}

pub enum LinkEnd {
    Switch,
    /// By its address on the bus.
    Device(String),
}

type Handle = *mut c_void;

/// Calls a function of the library. Each argument is followed by its type in the header.
macro_rules! call {
    ($nvml:expr, $name:expr $(, $argument:expr => $kind:ty)*) => {
        match $nvml.library.get::<unsafe extern "C" fn($($kind),*) -> c_int>($name) {
            Err(_) => Err(Status::FUNCTION_NOT_FOUND),
            Ok(function) => match function($($argument),*) {
                0 => Ok(()),
                status => Err(Status(status)),
            },
        }
    };
}

/// It is never unloaded, as it may have threads of its own.
#[derive(Clone, Copy)]
pub struct Nvml {
    library: &'static Library,
}

/// From the library's start to its shutdown.
pub struct Session {
    nvml: Nvml,
}

/// A GPU or a MIG instance.
#[derive(Clone, Copy)]
pub struct Device<'a> {
    session: &'a Session,
    handle: Handle,
}

impl Nvml {
    /// A bare name is looked for where the host keeps its libraries.
    pub fn load(path: &Path) -> Option<Self> {
        // SAFETY: it is the driver's own library, whose initialisers need nothing of this process.
        let library = unsafe { Library::new(path) }.ok()?;
        Some(Self { library: Box::leak(Box::new(library)) })
    }

    /// The error is in the library's own words.
    pub fn start(self) -> Result<Session, String> {
        // SAFETY: it takes no argument.
        let started = unsafe { call!(self, "nvmlInit_v2") };
        started.map(|()| Session { nvml: self }).map_err(|status| self.explain(status))
    }

    fn explain(self, Status(status): Status) -> String {
        // SAFETY: that is its type, and it returns a constant C string for any number.
        let text = unsafe {
            let function = self.library.get::<unsafe extern "C" fn(c_int) -> *const c_char>("nvmlErrorString");
            let text = function.ok().map(|function| function(status)).filter(|text| !text.is_null());
            text.map(|text| CStr::from_ptr(text).to_string_lossy().into_owned())
        };
        text.unwrap_or_else(|| format!("error {status}"))
    }
}

impl Session {
    /// Those that it can reach.
    pub fn devices(&self) -> Vec<Device<'_>> {
        let mut count = 0;
        // SAFETY: it writes one number.
        let _ = unsafe { call!(self.nvml, "nvmlDeviceGetCount_v2", &mut count => *mut c_uint) };
        let device = |index| {
            let mut handle = null_mut();
            // SAFETY: it writes one handle.
            unsafe { call!(self.nvml, "nvmlDeviceGetHandleByIndex_v2", index => c_uint, &mut handle => *mut Handle) }
                .ok()?;
            Some(Device { session: self, handle })
        };
        (0..count).filter_map(device).collect()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: it takes no argument, and no device outlives its session.
        let _ = unsafe { call!(self.nvml, "nvmlShutdown") };
    }
}

impl Device<'_> {
    /// # Safety
    /// `name` takes a device and a pointer to one `T`.
    unsafe fn get<T>(self, name: &str, mut value: T) -> Result<T, Status> {
        // SAFETY: as the caller promises.
        unsafe { call!(self.session.nvml, name, self.handle => Handle, &mut value => *mut T) }?;
        Ok(value)
    }

    /// # Safety
    /// `name` takes a device, a number and a pointer to one `T`.
    unsafe fn get_at<T>(self, name: &str, index: c_uint, mut value: T) -> Result<T, Status> {
        // SAFETY: as the caller promises.
        unsafe { call!(self.session.nvml, name, self.handle => Handle, index => c_uint, &mut value => *mut T) }?;
        Ok(value)
    }

    /// # Safety
    /// `name` takes a device, a buffer and its length.
    unsafe fn text(self, name: &str) -> Option<String> {
        let mut buffer = [0_u8; TEXT_BYTES];
        let length = TEXT_BYTES as c_uint;
        // SAFETY: as the caller promises.
        unsafe {
            call!(self.session.nvml, name, self.handle => Handle, buffer.as_mut_ptr() => *mut u8, length => c_uint)
        }
        .ok()?;
        Some(CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy().into_owned())
    }

    pub fn name(self) -> Option<String> {
        // SAFETY: those are its arguments.
        unsafe { self.text("nvmlDeviceGetName") }
    }

    pub fn uuid(self) -> Option<String> {
        // SAFETY: those are its arguments.
        unsafe { self.text("nvmlDeviceGetUUID") }
    }

    pub fn minor(self) -> Option<u32> {
        // SAFETY: it writes one number.
        unsafe { self.get("nvmlDeviceGetMinorNumber", 0) }.ok()
    }

    pub fn address(self) -> Option<String> {
        // SAFETY: it writes an `nvmlPciInfo_t`.
        unsafe { self.get("nvmlDeviceGetPciInfo_v3", PciInfo::default()) }.ok().map(address)
    }

    pub fn memory(self) -> Result<Memory, Status> {
        let version = size_of::<MemoryV2>() as c_uint | 2 << 24;
        // SAFETY: the one writes an `nvmlMemory_v2_t`, and the other an `nvmlMemory_t`.
        unsafe {
            match self.get("nvmlDeviceGetMemoryInfo_v2", MemoryV2 { version, ..MemoryV2::default() }) {
                Ok(MemoryV2 { total, free, used, .. }) => Ok(Memory { total, free, used }),
                Err(_) => self.get("nvmlDeviceGetMemoryInfo", Memory::default()),
            }
        }
    }

    /// In percent, over the last second or less.
    pub fn utilisation(self) -> Option<u32> {
        // SAFETY: it writes an `nvmlUtilization_t`, which is two numbers.
        let [processor, _memory] = unsafe { self.get::<[c_uint; 2]>("nvmlDeviceGetUtilizationRates", [0; 2]) }.ok()?;
        Some(processor)
    }

    /// Since the driver was loaded. GPUs before Volta, and MIG instances, have no such meter.
    pub fn millijoules(self) -> Option<u64> {
        // SAFETY: it writes an `unsigned long long`.
        unsafe { self.get::<u64>("nvmlDeviceGetTotalEnergyConsumption", 0) }.ok()
    }

    pub fn near_cpus(self) -> IndexSet {
        // SAFETY: it writes as many words as it is told.
        let mask = unsafe { self.get_at("nvmlDeviceGetCpuAffinity", MASK_WORDS as c_uint, [0 as c_ulong; MASK_WORDS]) };
        let Ok(mask) = mask else { return IndexSet::default() };
        let is_set = |cpu: &u32| mask[(cpu / c_ulong::BITS) as usize] >> (cpu % c_ulong::BITS) & 1 == 1;
        (0..MASK_WORDS as u32 * c_ulong::BITS).filter(is_set).collect()
    }

    /// Where each of its NVLinks that is up leads.
    pub fn links(self) -> Vec<LinkEnd> {
        // SAFETY: the first two write an enum, and the last an `nvmlPciInfo_t`.
        let end = |link| unsafe {
            self.get_at::<c_uint>("nvmlDeviceGetNvLinkState", link, 0).ok().filter(|is_up| *is_up != 0)?;
            if self.get_at::<c_uint>("nvmlDeviceGetNvLinkRemoteDeviceType", link, 0) == Ok(SWITCH) {
                return Some(LinkEnd::Switch);
            }
            let remote = self.get_at("nvmlDeviceGetNvLinkRemotePciInfo_v2", link, PciInfo::default()).ok()?;
            Some(LinkEnd::Device(address(remote)))
        };
        (0..LINKS).filter_map(end).collect()
    }

    /// None unless it is in MIG mode.
    pub fn mig_instances(self) -> Option<Vec<Self>> {
        let mut mode: c_uint = 0;
        let mut pending: c_uint = 0;
        // SAFETY: the first writes two numbers, the second one, and the last a handle.
        unsafe {
            let nvml = self.session.nvml;
            call!(nvml, "nvmlDeviceGetMigMode", self.handle => Handle, &mut mode => *mut c_uint, &mut pending => *mut c_uint)
                .ok()
                .filter(|()| mode != 0)?;
            let places = self.get("nvmlDeviceGetMaxMigDeviceCount", 0).unwrap_or(0);
            let handle = |place| self.get_at("nvmlDeviceGetMigDeviceHandleByIndex", place, null_mut()).ok();
            Some((0..places).filter_map(handle).map(|handle| Self { handle, ..self }).collect())
        }
    }

    /// Of a MIG instance: the ids of its GPU instance and its compute instance.
    pub fn instance_ids(self) -> Option<(u32, u32)> {
        // SAFETY: each writes one number.
        unsafe {
            self.get("nvmlDeviceGetGpuInstanceId", 0).ok().zip(self.get("nvmlDeviceGetComputeInstanceId", 0).ok())
        }
    }

    /// Those that compute on it, and then those that draw. One may do both.
    pub fn processes(self) -> Vec<Process> {
        let ask = |name: String| {
            // SAFETY: both versions write as many `nvmlProcessInfo_v2_t` as `count` allows.
            list(|items, count| unsafe {
                call!(self.session.nvml, name.as_str(), self.handle => Handle, count => *mut c_uint, items => *mut Process)
            })
        };
        let of_kind = |kind| {
            let name = |version| format!("nvmlDeviceGet{kind}RunningProcesses_v{version}");
            ask(name(3)).or_else(|_| ask(name(2))).unwrap_or_default()
        };
        ["Compute", "Graphics"].into_iter().flat_map(of_kind).collect()
    }

    /// Of the processes that have kept it busy since the sample with this timestamp.
    pub fn samples_since(self, timestamp: u64) -> Result<Vec<Sample>, Status> {
        // SAFETY: it writes as many samples as `count` allows.
        list(|items, count| unsafe {
            call!(
                self.session.nvml, "nvmlDeviceGetProcessUtilization",
                self.handle => Handle, items => *mut Sample, count => *mut c_uint, timestamp => u64
            )
        })
    }
}

/// As sysfs writes it.
fn address(PciInfo { domain, bus, device, .. }: PciInfo) -> String {
    format!("{domain:04x}:{bus:02x}:{device:02x}.0")
}

/// `fill` gets a buffer and its length, which it replaces by the number of items that it wrote.
fn list<T: Clone + Default>(fill: impl Fn(*mut T, *mut c_uint) -> Result<(), Status>) -> Result<Vec<T>, Status> {
    for room in LIST_ROOM {
        let mut items = vec![T::default(); room];
        let mut count = room as c_uint;
        match fill(items.as_mut_ptr(), &mut count) {
            Err(Status::INSUFFICIENT_SIZE) => continue,
            filled => filled?,
        }
        items.truncate(count as usize);
        return Ok(items);
    }
    Err(Status::INSUFFICIENT_SIZE)
}
