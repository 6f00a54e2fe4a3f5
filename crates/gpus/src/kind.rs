//! The type that people write after `gpu:`.

use launch::HostGpu;

/// `a100` for `NVIDIA A100-SXM4-80GB`, `rtx4090` for `NVIDIA GeForce RTX 4090`, and `a100_3g.20gb` for a MIG instance.
pub fn kind(gpu: &HostGpu) -> Option<String> {
    let kind = match (of_model(&gpu.model), &gpu.mig_profile) {
        (Some(model), Some(profile)) => format!("{model}_{profile}"),
        (model, profile) => model.or(profile.clone())?,
    };
    model::grammar::is_name(&kind).then_some(kind)
}

fn of_model(model: &str) -> Option<String> {
    let model = model.to_ascii_lowercase();
    let words: Vec<&str> =
        model.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let at = words.iter().position(|word| word.contains(|character: char| character.is_ascii_digit()))?;
    let is_bare_number = words[at].starts_with(|character: char| character.is_ascii_digit());
    Some(words[if is_bare_number { at.checked_sub(1)? } else { at }..=at].concat())
}
