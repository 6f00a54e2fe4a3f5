//! Host lists that are given on a command line or, where the word has a slash, in the file that it names.

use std::fs::File;
use std::io::{self, Read};

use model::grammar::hostlist;
use model::{Text, limits};

use crate::getopt::utf8;
use crate::{Error, Failure};

/// A file of hosts that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum HostsError {
    #[error("Can not open {file}: {cause}")]
    NotOpened { file: Text, cause: io::Error },
    #[error("{file}: {cause}")]
    InFile { file: Text, cause: Error },
    #[error("the host list is past the limit of {limit} bytes")]
    TooLarge { limit: usize },
}

impl Failure for HostsError {}

/// The names, in the order given.
pub fn named(word: &Text) -> Result<Vec<String>, Error> {
    if !word.as_bytes().contains(&b'/') {
        return Ok(hostlist::expand(utf8(word)?)?);
    }
    let file =
        File::open(word.as_path()).map_err(|error| HostsError::NotOpened { file: word.clone(), cause: error })?;
    read(file).map_err(|error| Error::from(HostsError::InFile { file: word.clone(), cause: error }))
}

/// Lists on any number of lines, where `#` starts a comment.
pub fn read(input: impl Read) -> Result<Vec<String>, Error> {
    let mut bytes = Vec::new();
    if input.take(limits::INVOCATION_BYTES as u64 + 1).read_to_end(&mut bytes)? > limits::INVOCATION_BYTES {
        return Err(HostsError::TooLarge { limit: limits::INVOCATION_BYTES }.into());
    }
    let text = Text(crate::encoding::plain(bytes)?);
    let lines: Vec<&str> = utf8(&text)?.lines().filter_map(|line| line.split('#').next()).collect();
    Ok(hostlist::expand(&lines.join(","))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_may_have_comments_and_windows_line_ends() {
        assert_eq!(read(&b"\xef\xbb\xbfa[1-2]\r\n# none\n\nb,c # d\n"[..]).unwrap(), ["a1", "a2", "b", "c"]);
    }

    #[test]
    fn an_endless_file_is_refused_with_the_limit() {
        assert!(read(std::io::repeat(b'a')).unwrap_err().to_string().contains("limit"));
    }
}
