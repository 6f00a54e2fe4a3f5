//! How the programs are linked. Those of the helper's snap must start with the host's glibc, from 2.34 on, wherever
//! they were built: `snap/check-glibc` tells whether they would.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_static = var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if is_static || var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc != "gnu") {
        return;
    }
    // The standard library does without these where they are missing, but linking with a glibc that has them makes
    // its version a must. Wrapped, they go by a name that nothing defines.
    for optional in ["pidfd_spawnp", "pidfd_getpid", "posix_spawn_file_actions_addchdir"] {
        println!("cargo::rustc-link-arg-bins=-Wl,--wrap={optional}");
    }
    // The commands start once for each job, and their tables of options and fields would need some 19,000 relocations.
    // They have no privilege and open no port.
    println!("cargo::rustc-link-arg-bin=stokehold=-no-pie");
}
