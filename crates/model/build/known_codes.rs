//! Makes an unknown value of a proto `enum` an error as the message is read. Left to itself, prost keeps the number,
//! and its getter gives the first variant for it.
//!
//! prost reads such a field with `encoding::int32::merge`, of whichever module the message names as its `prost_path`.
//! So each message with one gets a module that is prost in all but that function. The build of `wire` uses this too.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;

use protox::prost_reflect::prost_types::FileDescriptorSet;
use protox::prost_reflect::{DescriptorPool, EnumDescriptor, FieldDescriptor, Kind};

const ATTRIBUTE: &str = "#[prost(prost_path";

/// Writes the package's code, and `known_codes.rs` for the crate's module of that name. `model` is its path to that crate.
pub fn compile(
    mut config: prost_build::Config,
    files: FileDescriptorSet,
    package: &str,
    model: &str,
) -> Result<(), Box<dyn Error>> {
    let pool = DescriptorPool::from_file_descriptor_set(files.clone())?;
    let mut modules = String::new();
    for message in pool.all_messages().filter(|message| message.package_name() == package) {
        let Some(enumeration) = message.fields().find_map(|field| field.kind().as_enum().cloned()) else { continue };
        let is_in_the_way = |field: FieldDescriptor| match field.kind() {
            Kind::Enum(other) => other != enumeration || field.is_list() || field.containing_oneof().is_some(),
            kind => kind == Kind::Int32,
        };
        if let Some(field) = message.fields().find(|field| is_in_the_way(field.clone())) {
            let advice = "make the enumeration a `coded!` in codes.rs, or the number a sint32";
            return Err(format!("the codes of {} cannot be checked: {advice}", field.full_name()).into());
        }
        let name = message.full_name().replace('.', "_").to_lowercase();
        let attribute = format!("{ATTRIBUTE} = \"crate::known_codes::{name}\")]");
        config.message_attribute(format!(".{}", message.full_name()), attribute);
        writeln!(modules, "pub mod {name} {{ {} }}", strict_prost(&enumeration, model))?;
    }
    let folder = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(folder.join("known_codes.rs"), modules)?;
    config.compile_fds(files)?;
    let generated = folder.join(format!("{package}.rs"));
    Ok(std::fs::write(&generated, after_derive(&std::fs::read_to_string(&generated)?))?)
}

/// prost writes added attributes before its `derive`, and rustc wants this one after it.
fn after_derive(code: &str) -> String {
    let mut lines: Vec<&str> = code.lines().collect();
    for at in 1..lines.len() {
        if lines[at - 1].trim_start().starts_with(ATTRIBUTE) && lines[at].trim_start().starts_with("#[") {
            lines.swap(at - 1, at);
        }
    }
    lines.join("\n")
}

fn strict_prost(enumeration: &EnumDescriptor, model: &str) -> String {
    let name = enumeration.name();
    let codes: Vec<i32> = enumeration.values().map(|value| value.number()).collect();
    format!(
        "
        pub use ::prost::*;
        pub mod encoding {{
            pub use ::prost::encoding::*;
            pub mod int32 {{
                pub use ::prost::encoding::int32::*;
                pub fn merge(
                    wire_type: super::WireType,
                    code: &mut i32,
                    buffer: &mut impl ::prost::bytes::Buf,
                    context: super::DecodeContext,
                ) -> Result<(), ::prost::DecodeError> {{
                    ::prost::encoding::int32::merge(wire_type, code, buffer, context)?;
                    if {codes:?}.contains(code) {{ Ok(()) }} else {{ Err({model}::unknown_code({name:?}, (*code).into())) }}
                }}
            }}
        }}
        "
    )
}
