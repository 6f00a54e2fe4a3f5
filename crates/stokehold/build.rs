//! The commands and `step` start once for each job, so the dynamic loader is given as little to do as can be.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_static = var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if is_static || var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc != "gnu") {
        return;
    }
    // With the unwinder linked in, libgcc_s is not loaded.
    for program in ["stokehold", "stokehold-step"] {
        println!("cargo::rustc-link-arg-bin={program}=-Wl,--push-state,--whole-archive,-lgcc_eh,--pop-state");
    }
    // Their tables of options and fields would need some 19,000 relocations. They have no privilege and open no port.
    println!("cargo::rustc-link-arg-bin=stokehold=-no-pie");
}
