//! The `compute.*` settings that differ from node to node, and the commands that set them.

use config::Layers;

use super::{Import, ORIGIN, Pair};

#[derive(Clone)]
pub struct NodeSetting {
    /// Without `compute.`
    pub key: &'static str,
    pub value: String,
    /// What is listed if the setting is refused.
    pub source: Pair,
}

impl NodeSetting {
    pub fn new(key: &'static str, value: impl ToString, source: &Pair) -> Self {
        Self { key, value: value.to_string(), source: source.clone() }
    }

    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.key == other.key && self.value == other.value
    }
}

/// What a node that is given these would load.
pub fn load(settings: &[NodeSetting]) -> Result<config::Compute, config::Error> {
    let mut layers = Layers::default();
    for NodeSetting { key, value, .. } in settings {
        layers.set(&format!("compute.{key}"), value, &ORIGIN)?;
    }
    Ok(layers.settings()?.compute)
}

impl Import {
    /// Leaves out, and lists, each setting that is refused or does not fit those before it.
    pub(super) fn that_fit(&mut self, settings: Vec<NodeSetting>) -> Vec<NodeSetting> {
        if load(&settings).is_ok() {
            return settings;
        }
        let mut kept = Vec::new();
        for setting in settings {
            kept.push(setting.clone());
            let Err(error) = load(&kept) else { continue };
            kept.pop();
            match error {
                config::Error::Value { source, .. } => self.lose(&setting.source, source),
                error => self.lose(&setting.source, error),
            }
        }
        kept
    }
}

/// A comment of one line, with the command to run on these nodes.
pub fn command(nodes: &str, settings: &[NodeSetting]) -> String {
    let words = settings.iter().map(|setting| shell_word(&format!("compute.{}={}", setting.key, setting.value)));
    let line = format!("#   on {nodes}: snap set stokehold {}", words.collect::<Vec<_>>().join(" "));
    let printable = |letter: char| match letter {
        ' '..='~' => letter.to_string(),
        _ => letter.escape_default().to_string(),
    };
    line.chars().map(printable).collect::<String>() + "\n"
}

fn shell_word(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.,:/=+@".contains(&byte));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
