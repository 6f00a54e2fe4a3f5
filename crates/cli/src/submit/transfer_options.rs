//! sbatch's own options for file transfer.

use model::{ParseError, Text, TransferMode};
use transfer::{Request, TaskRequest};

use super::error::SubmitError;
use crate::Error;
use crate::submit::words;

#[derive(Debug, Default)]
pub struct Asked {
    pub mode: Option<TransferMode>,
    pub task: TaskRequest,
}

pub fn mode(value: &Text) -> Result<TransferMode, ParseError> {
    match value.to_string().to_ascii_lowercase().as_str() {
        "yes" | "always" => Ok(TransferMode::Always),
        "if-needed" | "if_needed" => Ok(TransferMode::IfNeeded),
        "no" | "never" => Ok(TransferMode::Never),
        other => Err(ParseError::malformed(other, "yes, if-needed or no")),
    }
}

/// Between commas that are not in quotes.
pub fn list(value: &Text) -> Vec<Text> {
    words::items(value.as_bytes()).iter().filter_map(|item| path(item.as_bytes())).collect()
}

fn path(item: &[u8]) -> Option<Text> {
    Some(Text::from(words::unquoted(item.trim_ascii()))).filter(|path| !path.is_empty())
}

/// `NAME=PATH`, between commas.
pub fn remaps(value: &Text) -> Result<Vec<(Text, Text)>, ParseError> {
    let pair = |item: Text| {
        let mut sides = item.0.splitn(2, |byte| *byte == b'=').filter_map(path);
        sides.next().zip(sides.next()).ok_or_else(|| ParseError::malformed(&item.to_string(), "NAME=PATH"))
    };
    list(value).into_iter().map(pair).collect()
}

impl Asked {
    /// Naming a file is asking for transfer.
    pub fn request(self) -> Result<Option<Request>, Error> {
        let mode = match (self.mode, self.task != TaskRequest::default()) {
            (None | Some(TransferMode::Never), false) => return Ok(None),
            (Some(TransferMode::Never), true) => {
                return Err(SubmitError::TransferIsOff.into());
            }
            (mode, _) => mode.unwrap_or(TransferMode::Always),
        };
        Ok(Some(Request { mode, tasks: vec![self.task] }))
    }
}
