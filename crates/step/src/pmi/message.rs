//! PMI's two framings. Version 1 has lines of `name=value` words. Version 2 has a length in six characters and then
//! `name=value;` fields, in which a semicolon is doubled.

/// Far above the 1024 bytes that a value may have.
const LONGEST: usize = 64 << 10;
const LENGTH_BYTES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message(Vec<(Vec<u8>, Vec<u8>)>);

impl Message {
    pub fn new(command: impl AsRef<[u8]>) -> Self {
        Self::default().with("cmd", command)
    }

    pub fn with(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.0.push((name.into(), value.as_ref().into()));
        self
    }

    /// Empty if it is not there.
    pub fn get(&self, name: &str) -> &[u8] {
        self.0.iter().find(|(known, _)| known == name.as_bytes()).map_or(&[], |(_, value)| value)
    }

    /// The first message in `buffer` and the number of bytes that it took up, if all of it has arrived.
    pub fn parse_first(version: Version, buffer: &[u8]) -> Result<Option<(Self, usize)>, Malformed> {
        match version {
            Version::One => match buffer.iter().take(LONGEST).position(|&byte| byte == b'\n') {
                Some(end) => Ok(Some((Self::from_line(&buffer[..end]), end + 1))),
                None if buffer.len() < LONGEST => Ok(None),
                None => Err(Malformed),
            },
            Version::Two => {
                let Some((header, rest)) = buffer.split_first_chunk::<LENGTH_BYTES>() else { return Ok(None) };
                let length = std::str::from_utf8(header).ok().and_then(|header| header.trim().parse().ok());
                let length = length.filter(|&length| length <= LONGEST).ok_or(Malformed)?;
                Ok(rest.get(..length).map(|body| (Self::from_fields(body), LENGTH_BYTES + length)))
            }
        }
    }

    /// A value to be stored comes last, and may hold blanks. A line that is one bare word is a command of that name.
    fn from_line(mut line: &[u8]) -> Self {
        if !line.contains(&b'=') {
            return Self::new(line.trim_ascii());
        }
        let mut message = Self::default();
        while !line.is_empty() {
            let takes_rest = line.starts_with(b"value=") || line.starts_with(b"error_msg=");
            let end = line.iter().position(|&byte| byte == b' ' && !takes_rest).unwrap_or(line.len());
            message.add(&line[..end]);
            line = line[end..].trim_ascii_start();
        }
        message
    }

    fn from_fields(mut body: &[u8]) -> Self {
        let mut message = Self::default();
        let mut field = Vec::new();
        loop {
            body = match body {
                [] => return message,
                [b';', b';', rest @ ..] => {
                    field.push(b';');
                    rest
                }
                [b';', rest @ ..] => {
                    message.add(&std::mem::take(&mut field));
                    rest
                }
                [byte, rest @ ..] => {
                    field.push(*byte);
                    rest
                }
            };
        }
    }

    fn add(&mut self, field: &[u8]) {
        if let Some(at) = field.iter().position(|&byte| byte == b'=') {
            self.0.push((field[..at].into(), field[at + 1..].into()));
        }
    }

    pub fn encode(&self, version: Version) -> Vec<u8> {
        let fields = self.0.iter().map(|(name, value)| [name, &b"="[..], value].concat());
        match version {
            Version::One => [fields.collect::<Vec<_>>().join(&b' '), b"\n".into()].concat(),
            Version::Two => {
                let doubled = |byte| std::iter::repeat_n(byte, if byte == b';' { 2 } else { 1 });
                let body: Vec<u8> =
                    fields.flat_map(|field| field.into_iter().flat_map(doubled).chain([b';'])).collect();
                [format!("{:<LENGTH_BYTES$}", body.len()).into_bytes(), body].concat()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_message_past_the_limit_is_refused_before_it_has_all_arrived() {
        assert_eq!(Message::parse_first(Version::One, &[b'x'; LONGEST]), Err(Malformed));
        assert_eq!(Message::parse_first(Version::Two, b"999999cmd="), Err(Malformed));
        assert_eq!(Message::parse_first(Version::Two, b"-1    cmd="), Err(Malformed));
    }

    proptest! {
        #![proptest_config(model::seeded!(512))]

        #[test]
        fn a_value_survives_either_framing_and_no_part_of_it_is_a_message(value in "[a;= ]{0,12}", two: bool, cut: prop::sample::Index) {
            let version = if two { Version::Two } else { Version::One };
            let message = Message::new("put").with("key", "k").with("value", value);
            let bytes = message.encode(version);
            prop_assert_eq!(Message::parse_first(version, &bytes[..cut.index(bytes.len())]), Ok(None));
            prop_assert_eq!(Message::parse_first(version, &bytes.repeat(2)), Ok(Some((message, bytes.len()))));
        }
    }
}
