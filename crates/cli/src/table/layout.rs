//! Formats: `-o '%.18i %j'` and `-O JobID:.18,Name`.

use std::io::{self, Write};

use model::{ParseError, Text};

use super::{Align, Column, Field, Fields, Overflow, Style, Table};

/// Of a `-O` field that has no colon.
const NAMED_WIDTH: usize = 20;
const WIDEST: usize = 1_000_000;

#[derive(Clone, Debug)]
pub enum Format {
    /// `-o`
    Letters(Text),
    /// `-O`
    Names(Text),
}

pub struct Layout<R: 'static> {
    table: Table,
    /// One for each of the table's columns. Absent where the column is only its suffix.
    fields: Vec<Option<&'static Field<R>>>,
    /// A message for each field that is not known. As in Slurm, the rest are still shown: clients ask for fields of
    /// other releases, and take a failure for the loss of their jobs.
    pub faults: Vec<String>,
}

impl<R> Layout<R> {
    pub fn parse(known: &Fields<R>, format: &Format) -> Result<Self, ParseError> {
        let mut layout = Self { table: Table::new([], Style::Padded), fields: Vec::new(), faults: Vec::new() };
        match format {
            Format::Letters(text) if text.0.eq_ignore_ascii_case(b"%all") => {
                layout.letters(known, known.all.as_bytes())
            }
            Format::Names(text) if text.0.eq_ignore_ascii_case(b"all") => layout.letters(known, known.all.as_bytes()),
            Format::Letters(text) => layout.letters(known, &text.0),
            Format::Names(text) => layout.names(known, &text.0),
        }?;
        Ok(layout)
    }

    /// There is no way to write a `%`: Slurm reads `%%i` as `%i`, and ReFrame depends on that.
    fn letters(&mut self, known: &Fields<R>, text: &[u8]) -> Result<(), ParseError> {
        let mut pieces = text.split(|&byte| byte == b'%');
        self.literal(pieces.next().unwrap_or_default());
        for piece in pieces.filter(|piece| !piece.is_empty()) {
            let (align, width, rest) = size(piece)?;
            let (letter, suffix) = rest.split_at(rest.len().min(1));
            match letter.first().and_then(|&letter| known.lettered(letter)) {
                Some(field) => self.push(Some(field), align, width, suffix),
                None => self.unknown(known, letter, &[b"%", piece].concat()),
            }
        }
        Ok(())
    }

    fn names(&mut self, known: &Fields<R>, text: &[u8]) -> Result<(), ParseError> {
        for piece in text.split(|&byte| byte == b',').filter(|piece| !piece.is_empty()) {
            let (name, (align, width, suffix)) = match piece.iter().position(|&byte| byte == b':') {
                Some(colon) => (&piece[..colon], size(&piece[colon + 1..])?),
                None => (piece, (Align::Left, NAMED_WIDTH, &[][..])),
            };
            match known.named(name.trim_ascii()) {
                Some(field) => self.push(Some(field), align, width, suffix),
                None => self.unknown(known, name, suffix),
            }
        }
        Ok(())
    }

    fn literal(&mut self, text: &[u8]) {
        self.push(None, Align::Left, 0, text);
    }

    fn push(&mut self, field: Option<&'static Field<R>>, align: Align, width: usize, suffix: &[u8]) {
        let column = Column::left(field.map_or("", |field| field.header), width).followed_by(suffix);
        self.table.push(Column { align, overflow: Overflow::Cut, ..column });
        self.fields.push(field);
    }

    fn unknown(&mut self, known: &Fields<R>, name: &[u8], shown: &[u8]) {
        self.faults.push(format!("Invalid {} format specification: {}", known.noun, Text::from(name).clipped(80)));
        self.literal(shown);
    }

    /// Whether it has the field of that first name.
    pub fn shows(&self, name: &str) -> bool {
        self.shown().any(|shown| shown == name)
    }

    /// The first names of its fields.
    pub fn shown(&self) -> impl Iterator<Item = &'static str> {
        self.fields.iter().flatten().map(|field| field.name())
    }

    pub fn header(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.table.header(out)
    }

    pub fn row(&mut self, out: &mut impl Write, row: &R) -> io::Result<()> {
        self.table.row_with(out, |index, cell| {
            if let Some(field) = self.fields[index] {
                field.write(row, cell);
            }
        })
    }
}

/// Takes `.18` off the front: the alignment, the width, and the rest.
fn size(text: &[u8]) -> Result<(Align, usize, &[u8]), ParseError> {
    let (align, text) = text.strip_prefix(b".").map_or((Align::Left, text), |rest| (Align::Right, rest));
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let grow = |width: usize, digit: &u8| Some(width * 10 + usize::from(digit - b'0')).filter(|width| *width <= WIDEST);
    let too_wide = || ParseError::limit(&String::from_utf8_lossy(digits), WIDEST, "characters in a column");
    Ok((align, digits.iter().try_fold(0, grow).ok_or_else(too_wide)?, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::fields::testing::{FRUIT, Fruit};
    use super::*;

    fn shown(format: Format, name: impl Into<Text>) -> (String, Vec<String>) {
        let mut layout = Layout::parse(&FRUIT, &format).unwrap();
        let mut out = Vec::new();
        layout.header(&mut out).unwrap();
        layout.row(&mut out, &Fruit(7, name.into())).unwrap();
        (String::from_utf8(out).unwrap(), layout.faults)
    }

    fn letters(format: &str) -> String {
        shown(Format::Letters(format.into()), "pêche").0
    }

    #[test]
    fn a_width_pads_or_cuts_the_header_and_the_value() {
        assert_eq!(letters(" \"%.3i\",%3j|%7j|%.j"), " \"NUM\",NAM|NAME   |NAME\n \"  7\",pêc|pêche  |pêche\n");
    }

    #[test]
    fn a_doubled_percent_sign_is_a_single_one() {
        assert_eq!(letters("%%i|%%j%"), letters("%all"));
    }

    #[test]
    fn a_name_is_twenty_wide_unless_it_has_a_colon() {
        let (text, _) = shown(Format::Names("ID,name:\x1f,,Id:.2|,".into()), "fig");
        assert_eq!(text, "NUMBER              NAME\x1fNU|\n7                   fig\x1f 7|\n");
    }

    #[test]
    fn an_unknown_field_is_reported_and_the_others_are_shown() {
        let fault = |name| vec![format!("Invalid fruit format specification: {name}")];
        assert_eq!(shown(Format::Letters("%5q %i".into()), ""), ("%5q NUMBER\n%5q 7\n".into(), fault("q")));
        assert_eq!(shown(Format::Names("Nope:|,Id:".into()), ""), ("|NUMBER\n|7\n".into(), fault("Nope")));
    }

    #[test]
    fn a_width_past_the_limit_is_refused() {
        let parsed = Layout::parse(&FRUIT, &Format::Letters("%99999999999999999999999i".into()));
        assert!(matches!(parsed, Err(ParseError::Limit { .. })));
    }

    proptest! {
        #![proptest_config(model::seeded!(512))]

        #[test]
        fn any_format_gives_one_line_for_a_row(text in "(%|\\.|[0-9]|i|j|q|é|,|:| |Id|Name){0,6}", named: bool) {
            let format = if named { Format::Names(text.into()) } else { Format::Letters(text.into()) };
            let mut out = Vec::new();
            Layout::parse(&FRUIT, &format).unwrap().row(&mut out, &Fruit(7, "a\nb".into())).unwrap();
            prop_assert_eq!(out.iter().position(|&byte| byte == b'\n'), Some(out.len() - 1));
        }

        #[test]
        fn any_name_fills_its_column_and_has_no_control_character(name: Vec<u8>, width in 1..40_usize) {
            let (text, _) = shown(Format::Letters(format!("%.{width}j").into()), name);
            let lines: Vec<&str> = text.split_terminator('\n').collect();
            prop_assert_eq!(lines.len(), 2);
            prop_assert!(!lines[1].contains(char::is_control));
            prop_assert_eq!(super::super::column::width_of(lines[1]), width);
        }
    }
}
