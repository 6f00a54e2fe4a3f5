//! The system calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::ffi::CStr;

use launch::stream::WindowSize;
use model::Signal;

/// Of the first standard stream that is a terminal.
pub fn window_size() -> Option<WindowSize> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: TIOCGWINSZ writes one `winsize`, which outlives the call.
    let found = (0..3).any(|stream| unsafe { libc::ioctl(stream, libc::TIOCGWINSZ, &mut size) } == 0);
    found.then_some(WindowSize { rows: size.ws_row.into(), columns: size.ws_col.into() })
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action given the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// A parent may have left SIGCHLD ignored, and then no child's end or status would be heard of.
pub fn heed_children() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// `Segmentation fault`, as a shell would say.
pub fn describe(signal: Signal) -> String {
    // SAFETY: strsignal gives a string for any number, good until this thread calls it again, and it is copied at once.
    unsafe { CStr::from_ptr(libc::strsignal(signal.0 as i32)) }.to_string_lossy().into_owned()
}
