//! Keeps a cgroup from devices. Version 2 has no file for that, so the kernel is given a short BPF program.

use crate::sys::{self, Instruction};
use std::{fs::File, io, path::Path};

/// Its kind (1 for a block device, 2 for a character device), its major and its minor.
pub type Device = (u32, u32, u32);
pub const DEV_NULL: Device = (2, 1, 3);

const LOAD_16_BITS: u8 = 0x69;
const LOAD_32_BITS: u8 = 0x61;
const SKIP_UNLESS_EQUAL: u8 = 0x55;
const SET: u8 = 0xb7;
const EXIT: u8 = 0x95;

/// It holds beneath the cgroup too, and for as long as that exists, whatever becomes of the helper.
pub fn refuse(cgroup: &Path, devices: &[Device]) -> io::Result<()> {
    // Register 1 points to the numbers of what is being opened. Register 0 takes the answer, and 0 refuses.
    let mut program = vec![
        Instruction(LOAD_16_BITS, 0x12, 0, 0),
        Instruction(LOAD_32_BITS, 0x13, 4, 0),
        Instruction(LOAD_32_BITS, 0x14, 8, 0),
        Instruction(SET, 0, 0, 0),
    ];
    for &(kind, major, minor) in devices {
        program.push(Instruction(SKIP_UNLESS_EQUAL, 2, 3, kind));
        program.push(Instruction(SKIP_UNLESS_EQUAL, 3, 2, major));
        program.push(Instruction(SKIP_UNLESS_EQUAL, 4, 1, minor));
        program.push(Instruction(EXIT, 0, 0, 0));
    }
    program.push(Instruction(SET, 0, 0, 1));
    program.push(Instruction(EXIT, 0, 0, 0));
    sys::attach_device_program(&File::open(cgroup)?, &program)
}
