//! Compiles `proto/` with protox, so that no `protoc` is needed.

#[path = "../model/build/known_codes.rs"]
mod known_codes;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    println!("cargo::rerun-if-changed=../model/proto");
    let mut files = std::fs::read_dir("proto")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let mut config = prost_build::Config::new();
    config.extern_path(".stokehold.values", "::model").extern_path(".stokehold.model", "::model");
    for message in ["JobKey", "StepKey"] {
        config.message_attribute(format!(".stokehold.wire.{message}"), "#[derive(PartialOrd, Ord)]");
    }
    config.boxed(".stokehold.wire.SiteProgram.consignment");
    let files = protox::compile(files, ["proto", "../model/proto"])?;
    known_codes::compile(config, files, "stokehold.wire", "::model")
}
