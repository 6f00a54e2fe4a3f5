//! What can be told of the snaps without snapd.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Output};

const CHECK_GLIBC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../snap/check-glibc");

fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn the_programs_of_the_helpers_snap_need_no_glibc_later_than_rocky_9s() {
    let executables = Path::new(env!("CARGO_BIN_EXE_stokehold")).parent().unwrap();
    let checked = Command::new(CHECK_GLIBC).arg(executables).output().unwrap();
    assert!(checked.status.success(), "{}", errors(&checked));
}

#[test]
fn a_program_that_needs_a_later_glibc_is_named_even_if_the_symbol_is_weak() {
    let folder = tempfile::tempdir().unwrap();
    let build = "echo 'void later(void) {}' >later.c
        echo 'GLIBC_2.39 { later; };' >versions
        cc -shared -fPIC -Wl,--version-script=versions -o liblater.so later.c
        echo '__attribute__((weak)) void later(void); int main(void) { later(); }' >main.c
        cc -o stokehold-step main.c -Wl,--no-as-needed -L. -llater";
    assert!(Command::new("sh").args(["-ec", build]).current_dir(&folder).status().unwrap().success());
    for name in ["stokehold", "stokehold-helper", "stokehold-helper-hook"] {
        symlink(env!("CARGO_BIN_EXE_stokehold-helper"), folder.path().join(name)).unwrap();
    }
    let checked = Command::new(CHECK_GLIBC).arg(folder.path()).output().unwrap();
    assert_eq!(errors(&checked), "check-glibc: stokehold-step needs glibc 2.39, later than 2.34, for later\n");
    assert!(!checked.status.success());
}

#[test]
fn both_of_polkits_formats_allow_the_same_actions() {
    let actions = |file: &str| {
        let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../helper/power").join(file));
        let text = text.unwrap();
        let words = text.split(['"', '=', ';', '\n']).filter(|word| word.starts_with("org.freedesktop."));
        words.map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(actions("50-stokehold-sleep.pkla"), actions("50-stokehold-sleep.rules"));
    assert_eq!(actions("50-stokehold-sleep.pkla").len(), 5);
}
