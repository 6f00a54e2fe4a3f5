//! One column of a table, and how a cell is fitted to it. Widths are in a terminal's cells.

use unicode_width::UnicodeWidthChar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// What becomes of a cell that is wider than its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// It pushes the rest of its row to the right.
    Extend,
    Cut,
    /// It is cut, and ends with `+`.
    Mark,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub heading: String,
    /// Zero is as much as each cell needs.
    pub width: usize,
    pub align: Align,
    pub overflow: Overflow,
    /// What follows each padded cell. It is not escaped: clients part their fields with control characters.
    pub suffix: Vec<u8>,
    /// A user chose the text, so in parsable output it is escaped where it holds the delimiter.
    pub escapes_delimiter: bool,
}

impl Column {
    pub fn left(heading: impl Into<String>, width: usize) -> Self {
        Self {
            heading: heading.into(),
            width,
            align: Align::Left,
            overflow: Overflow::Extend,
            suffix: b" ".into(),
            escapes_delimiter: false,
        }
    }

    pub fn right(heading: impl Into<String>, width: usize) -> Self {
        Self { align: Align::Right, ..Self::left(heading, width) }
    }

    /// In place of one blank.
    pub fn followed_by(self, suffix: impl Into<Vec<u8>>) -> Self {
        Self { suffix: suffix.into(), ..self }
    }

    /// The last of a row, which is neither padded nor followed by anything.
    pub fn last(heading: impl Into<String>) -> Self {
        Self::left(heading, 0).followed_by("")
    }

    /// Makes room for `cell`.
    pub fn widen(&mut self, cell: &str) {
        self.width = self.width.max(width_of(cell));
    }

    /// Adds `cell` to `line`, padded or cut.
    pub(super) fn fit(&self, cell: &str, overflow: Overflow, line: &mut Vec<u8>) {
        if self.width == 0 {
            line.extend_from_slice(cell.as_bytes());
            return;
        }
        let width = width_of(cell);
        let (kept, mark) = match overflow {
            Overflow::Cut if width > self.width => (start_of(cell, self.width), ""),
            Overflow::Mark if width > self.width => (start_of(cell, self.width - 1), "+"),
            _ => (cell, ""),
        };
        let filled = if kept.len() == cell.len() { width } else { width_of(kept) + mark.len() };
        let blanks = self.width.saturating_sub(filled);
        if self.align == Align::Right {
            line.resize(line.len() + blanks, b' ');
        }
        line.extend_from_slice(kept.as_bytes());
        line.extend_from_slice(mark.as_bytes());
        if self.align == Align::Left {
            line.resize(line.len() + blanks, b' ');
        }
    }
}

/// By character, and not by sequence, so that a text is as wide as its parts wherever it is cut.
pub fn width_of(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(character_width).sum() }
}

fn character_width(character: char) -> usize {
    character.width().unwrap_or(1)
}

/// As much of `text` as fits in `room`.
fn start_of(text: &str, mut room: usize) -> &str {
    for (at, character) in text.char_indices() {
        match room.checked_sub(character_width(character)) {
            Some(left) => room = left,
            None => return &text[..at],
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(cell: &str, width: usize, overflow: Overflow) -> String {
        let mut line = Vec::new();
        Column::right("", width).fit(cell, overflow, &mut line);
        String::from_utf8(line).unwrap()
    }

    #[test]
    fn a_cell_that_is_too_wide_is_marked_kept_or_cut() {
        let shown = [Overflow::Mark, Overflow::Extend, Overflow::Cut].map(|overflow| fitted("é2345", 3, overflow));
        assert_eq!(shown, ["é2+", "é2345", "é23"]);
    }

    #[test]
    fn a_wide_character_takes_two_cells_and_an_accent_none() {
        assert_eq!(fitted("計算", 5, Overflow::Cut), " 計算");
        assert_eq!(fitted("計算", 3, Overflow::Cut), " 計");
        assert_eq!(fitted("計算機", 4, Overflow::Mark), " 計+");
        assert_eq!(fitted("e\u{301}e\u{301}", 1, Overflow::Cut), "e\u{301}");
    }
}
