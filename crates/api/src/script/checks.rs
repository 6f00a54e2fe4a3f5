//! A batch script's bytes: checked, and rid of what editors and Windows add.

use model::Text;

use crate::text::{Damaged, from_utf16, trim_start};

/// A batch script that cannot be submitted as it is.
#[derive(Debug, thiserror::Error)]
pub enum ScriptError {
    #[error("{name} is {cause}")]
    Damaged { name: Text, cause: Damaged },
    #[error("Batch script is empty!")]
    Empty,
    #[error("Batch script contains only whitespace!")]
    Blank,
    #[error(
        "This does not look like a batch script.  The first line must start with #! followed by the path to \
                 an interpreter, such as #!/bin/sh. To submit a command, use --wrap"
    )]
    NoInterpreter,
    #[error(
        "Batch script contains DOS line breaks (CRLF, line {line}) and binary data, which converting its \
                     line endings might damage. If the data is sound, mend the text with: sed -i '1,{last}s/\\r$//' {file}"
    )]
    DosWithBinary { line: usize, last: usize, file: String },
    #[error(
        "Batch script has mixed line endings: DOS line breaks (CRLF, line {dos}) and UNIX ones (LF, line \
                     {unix}). Mend it with dos2unix, or: sed -i 's/\\r$//' {file}"
    )]
    MixedLineEnds { dos: usize, unix: usize, file: String },
}

/// The text of a batch script, fit to be run.
#[derive(Clone, Debug)]
pub struct ScriptText {
    /// What to call it in a message.
    pub name: Text,
    pub bytes: Vec<u8>,
    /// The number, in the user's file, of the line that `bytes` starts with.
    pub first_line: usize,
    pub conversions: Vec<Conversion>,
}

/// What a script had that the job's copy of it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    Utf16,
    MacLineEnds,
    WindowsLineEnds,
}

impl ScriptText {
    /// The name of a script that is in no file.
    pub const STDIN: &str = "standard input";

    /// A script that runs one shell command.
    pub fn wrapping(command: &Text) -> Self {
        let bytes = [b"#!/bin/sh\n# This script was created by sbatch --wrap.\n\n", command.as_bytes(), b"\n"].concat();
        Self { name: "--wrap".into(), bytes, first_line: 1, conversions: Vec::new() }
    }

    /// A sentence for the user about each conversion.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let name = &self.name;
        self.conversions.iter().map(move |conversion| match conversion {
            Conversion::Utf16 => format!("{name} is in UTF-16; the job gets a copy in UTF-8"),
            Conversion::MacLineEnds => format!("{name} has old Mac line endings (CR); the job gets a copy with LF"),
            Conversion::WindowsLineEnds => {
                format!("{name} has Windows line endings (CRLF); the job gets a copy with LF")
            }
        })
    }

    /// Checks a script, and converts it to UTF-8 and LF where that is safe. `name` is for messages.
    pub fn new(name: Text, mut bytes: Vec<u8>) -> Result<Self, ScriptError> {
        let mut conversions = Vec::new();
        if let Some(text) = from_utf16(&bytes).map_err(|cause| ScriptError::Damaged { name: name.clone(), cause })? {
            bytes = text.into_bytes();
            conversions.push(Conversion::Utf16);
        }
        if bytes.is_empty() {
            return Err(ScriptError::Empty);
        }
        let start = bytes.len() - trim_start(&bytes).len();
        if start == bytes.len() {
            return Err(ScriptError::Blank);
        }
        let first_line = 1 + bytes.drain(..start).filter(|&byte| byte == b'\n').count();
        if !bytes.starts_with(b"#!") {
            return Err(ScriptError::NoInterpreter);
        }
        let mut script = Self { name, bytes, first_line, conversions };
        if script.bytes.contains(&b'\r') {
            script.convert_line_ends()?;
        }
        Ok(script)
    }

    /// The lines above any binary payload, without their line feeds, and numbered as in the user's file.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (self.first_line..).zip(self.bytes[..text_length(&self.bytes)].split(|&byte| byte == b'\n'))
    }

    /// The file, as it would be typed in a shell.
    fn operand(&self) -> String {
        match self.name.to_string() {
            name if name == Self::STDIN => "FILE".to_owned(),
            name if name.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) => name,
            name => format!("'{}'", name.replace('\'', r"'\''")),
        }
    }

    fn convert_line_ends(&mut self) -> Result<(), ScriptError> {
        let length = text_length(&self.bytes);
        let text = &self.bytes[..length];
        let binary = length < self.bytes.len();
        let ended = || (self.first_line..).zip(text.split_inclusive(|&byte| byte == b'\n'));
        let first = |dos: bool| ended().find(|(_, line)| line.ends_with(b"\n") && line.ends_with(b"\r\n") == dos);
        match (first(true), first(false)) {
            (None, None) if !binary => {
                self.conversions.push(Conversion::MacLineEnds);
                for byte in self.bytes.iter_mut().filter(|byte| **byte == b'\r') {
                    *byte = b'\n';
                }
            }
            (None, _) => {}
            (Some((line, _)), _) if binary => {
                let last = self.first_line - 1 + ended().count();
                return Err(ScriptError::DosWithBinary { line, last, file: self.operand() });
            }
            (Some((dos, _)), Some((unix, _))) => {
                return Err(ScriptError::MixedLineEnds { dos, unix, file: self.operand() });
            }
            (Some(_), None) => {
                self.conversions.push(Conversion::WindowsLineEnds);
                let kept = |line: &[u8]| line.iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1);
                let lines = text.split(|&byte| byte == b'\n').map(|line| &line[..kept(line)]);
                self.bytes = lines.collect::<Vec<_>>().join(&b'\n');
            }
        }
        Ok(())
    }
}

/// Where the lines of text end, and a payload such as an archive begins.
fn text_length(bytes: &[u8]) -> usize {
    if !bytes.contains(&0) {
        return bytes.len();
    }
    let is_text = |line: &&[u8]| {
        // A comment may be in an older encoding, and must not hide the directives below it.
        (line.starts_with(b"#") || std::str::from_utf8(line).is_ok())
            && line.iter().all(|byte| *byte >= b' ' || b"\t\n\r\x0c\x1b".contains(byte))
    };
    bytes.split_inclusive(|&byte| byte == b'\n').take_while(is_text).map(<[u8]>::len).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn normalized(bytes: &[u8]) -> Result<(Vec<u8>, String), String> {
        let script = ScriptText::new("job.sh".into(), bytes.into()).map_err(|error| error.to_string())?;
        let warnings: Vec<String> = script.warnings().collect();
        Ok((script.bytes, warnings.join("\n")))
    }

    #[test]
    fn line_ends_of_one_kind_are_converted_with_a_word() {
        for given in [&b"\xef\xbb\xbf#!/bin/sh\r\necho\r\n"[..], b"#!/bin/sh\recho\r", b"#!/bin/sh\r\r\necho\r\r\n"] {
            let (bytes, said) = normalized(given).unwrap();
            assert_eq!(bytes, b"#!/bin/sh\necho\n");
            assert!(said.contains("line endings"), "{said}");
        }
    }

    #[test]
    fn mixed_line_ends_are_refused_with_their_lines_and_the_cure() {
        let said = normalized(b"\n#!/bin/sh\necho\r\n").unwrap_err();
        assert!(said.contains("CRLF, line 3") && said.contains("LF, line 2") && said.contains("sed -i"), "{said}");
        let said = normalized(b"#!/bin/sh\r\nexit\r\n\0\x01\r\n").unwrap_err();
        assert!(said.contains("binary data") && said.contains("'1,2s/"), "{said}");
    }

    #[test]
    fn utf_16_is_converted_unless_it_is_damaged() {
        let wide: Vec<u8> = "\u{feff}#!/bin/sh\r\necho é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(normalized(&wide).unwrap().0, "#!/bin/sh\necho é\n".as_bytes());
        assert!(normalized(&wide[..wide.len() - 1]).unwrap_err().contains("damaged UTF-16"));
    }

    #[test]
    fn a_comment_in_latin_1_is_not_taken_for_the_start_of_the_payload() {
        let bytes = b"#!/bin/sh\n# caf\xe9\n#SBATCH -n2\n\x1f\x8b\0".to_vec();
        let script = ScriptText::new("job.sh".into(), bytes).unwrap();
        assert_eq!(script.lines().nth(2), Some((3, &b"#SBATCH -n2"[..])));
    }

    #[test]
    fn bytes_that_are_not_utf_8_reach_the_job_unchanged() {
        let script = b"#!/bin/sh\necho caf\xe9 \x93\xa0\xff\xfe\n";
        assert_eq!(normalized(script), Ok((script.to_vec(), String::new())));
    }

    proptest! {
        #![proptest_config(model::seeded!(256))]

        #[test]
        fn a_binary_payload_arrives_unchanged(payload in prop::collection::vec(prop_oneof![any::<u8>(), Just(b'\r'), Just(b'\n')], 0..300)) {
            let script = [&b"#!/bin/sh\nexit\n\x1f\x8b"[..], &payload, b"\0"].concat();
            prop_assert_eq!(normalized(&script), Ok((script.clone(), String::new())));
        }

        #[test]
        fn whatever_is_accepted_starts_with_its_interpreter(bytes in prop::collection::vec(prop::sample::select(&b"#! \r\n\0\xff\xfea"[..]), 0..12)) {
            prop_assert!(normalized(&bytes).ok().is_none_or(|(bytes, _)| bytes.starts_with(b"#!")));
        }
    }
}
