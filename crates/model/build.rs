//! Compiles `proto/` with protox, so that no `protoc` is needed.

#[path = "build/known_codes.rs"]
mod known_codes;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["fact.proto", "order.proto"], ["proto"])?;
    let mut config = prost_build::Config::new();
    config.extern_path(".stokehold.values", "crate");
    // The keys of ordered maps.
    for message in ["Resources", "GresRequest", "Gres", "License", "Person", "AssociationKey", "Product"] {
        config.message_attribute(format!(".stokehold.model.{message}"), "#[derive(PartialOrd, Ord)]");
    }
    config.message_attribute(".stokehold.model.Resources", "#[derive(Eq)]");
    config.boxed(".stokehold.model.Fact.event.submitted");
    config.boxed(".stokehold.model.Usage.tasks");
    config.boxed(".stokehold.model.JobSpec.transfer");
    config.boxed(".stokehold.model.Job.shipment");
    config.boxed(".stokehold.model.Job.failed_step");
    known_codes::compile(config, files, "stokehold.model", "crate")
}
