//! A table of prices, as people type it and as spreadsheets save it.

use std::collections::BTreeSet;

use api::Quote;
use csv::ByteRecord;
use model::{Money, Product, Text};

use super::azure::{self, Wanted};
use super::book::{self, QUOTES};

/// Each column's names, in lower case: ours, and the API's.
const COLUMNS: [&[&str]; 6] = [
    &["sku", "armskuname"],
    &["region", "armregionname"],
    &["spot"],
    &["price", "retailprice"],
    &["date", "effectivestartdate"],
    &["currency", "currencycode"],
];
/// Columns for people, which are passed over.
const REMARKS: [&str; 7] = ["note", "notes", "comment", "comments", "remark", "remarks", "description"];
const SKU: usize = 0;
const REGION: usize = 1;
const PRICE: usize = 3;
const EXPECTED: &str = "the columns sku and price, to which it may add region, spot, date, currency and notes";

const SEPARATORS: [u8; 4] = *b",;\t|";
/// What spreadsheets and people call a row that sums up the others.
const TOTALS: &str = "total totals subtotal grandtotal sum average avg mean median min max count totaux soustotal moyenne \
                      insgesamt mittelwert summe gesamt gesamtsumme gesamtergebnis ergebnis \
                      zwischensumme totale totaal totalt somme somma suma summa soma razem celkem yhteensä итого 合计 合計";
/// What may stand between the thousands of a price, other than a point or a comma.
const GAPS: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];

/// A row's cells, in the order of [`COLUMNS`].
type Cells = [String; COLUMNS.len()];

struct Table<'a> {
    content: &'a [u8],
    separator: u8,
    /// It stands after the header.
    reader: csv::Reader<&'a [u8]>,
    header: ByteRecord,
}

pub fn read(content: &[u8], wanted: &Wanted<'_>, currency: &str, quotes: &mut Vec<Quote>) -> Result<(), String> {
    let table = SEPARATORS.into_iter().find_map(|separator| Table::find(content, separator));
    let mut table = table.ok_or_else(|| format!("no line names {EXPECTED}"))?;
    let rows = table.rows(wanted)?;
    let mark = decimal_mark(rows.iter().map(|(_, cells)| cells[PRICE].as_str()), table.separator);
    for (end, cells) in &rows {
        let quote = quote(cells, mark, currency).map_err(|fault| table.placed(*end, &fault))?;
        match wanted.spellings(&quote.product) {
            none if none.is_empty() => quotes.push(quote),
            products => quotes.extend(products.into_iter().map(|product| Quote { product, ..quote.clone() })),
        }
        if quotes.len() > QUOTES {
            return Err(too_many());
        }
    }
    Ok(())
}

impl<'a> Table<'a> {
    /// The header is the first row that names both needed columns. What stands above it is a title.
    fn find(content: &'a [u8], separator: u8) -> Option<Self> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
        let mut reader = builder.from_reader(content);
        let mut header = ByteRecord::new();
        while reader.read_byte_record(&mut header).ok()? {
            let has = |wanted| header.iter().any(|name| column(name) == Some(wanted));
            if has(SKU) && has(PRICE) {
                return Some(Self { content, separator, reader, header });
            }
        }
        None
    }

    /// Those that are meant as prices, each with the offset of its end.
    fn rows(&mut self, wanted: &Wanted<'_>) -> Result<Vec<(u64, Cells)>, String> {
        self.check_header()?;
        let mut rows = Vec::new();
        let mut record = ByteRecord::new();
        while self.reader.read_byte_record(&mut record).map_err(|error| error.to_string())? {
            if is_blank_or_note(&record) || record == self.header || self.is_total(&record, wanted) {
                continue;
            }
            let end = self.reader.position().byte();
            rows.push((end, self.cells(&record).map_err(|fault| self.placed(end, &fault))?));
            if rows.len() > QUOTES {
                return Err(too_many());
            }
        }
        Ok(rows)
    }

    /// A column that was passed over might be the one that says that a row is for Windows.
    fn check_header(&self) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        for name in self.header.iter().filter(|name| !name.is_empty() && !is_for_remarks(name)) {
            if !column(name).is_some_and(|column| seen.insert(column)) {
                return Err(format!("`{}` is no column, or is there twice: the header has {EXPECTED}", shown(name)));
            }
        }
        Ok(())
    }

    /// A node may have a SKU of such a name all the same.
    fn is_total(&self, record: &ByteRecord, wanted: &Wanted<'_>) -> bool {
        let cell = |wanted| {
            let place = self.header.iter().position(|name| column(name) == Some(wanted));
            place.and_then(|place| str::from_utf8(record.get(place)?).ok()).unwrap_or_default().to_owned()
        };
        let is_paid_for = |spot| {
            let product = Product { sku: cell(SKU), region: cell(REGION), spot };
            !wanted.spellings(&product).is_empty()
        };
        let cells = self.header.iter().zip(record).filter(|(name, _)| !is_for_remarks(name));
        let mut words = cells.flat_map(|(_, cell)| str::from_utf8(cell)).flat_map(str::split_whitespace);
        words.any(means_total) && !is_paid_for(false) && !is_paid_for(true)
    }

    fn cells(&self, record: &ByteRecord) -> Result<Cells, String> {
        if self.header.iter().skip(record.len()).any(|name| column(name).is_some()) {
            return Err(format!("it has {} cells, and the header has {}", record.len(), self.header.len()));
        }
        let mut cells = Cells::default();
        for (place, cell) in record.iter().enumerate() {
            if self.header.get(place).is_some_and(is_for_remarks) {
                if cell.iter().any(|byte| b"\r\n".contains(byte)) && self.has_open_quote() {
                    return Err(format!("the quote before `{}` is never closed", shown(cell)));
                }
                let follows_price = place > 0 && self.header.get(place - 1).and_then(column) == Some(PRICE);
                let is_number = cell.first().is_some_and(u8::is_ascii_digit);
                if self.separator == b',' && follows_price && is_number && !cells[PRICE].contains('.') {
                    return Err(format!("`{}` may be the price's decimals: give the price a point", shown(cell)));
                }
                continue;
            }
            let text = str::from_utf8(cell).map_err(|_| format!("`{}` is not UTF-8", shown(cell)))?.trim();
            let is_row_number = place == 0 && text.bytes().all(|byte| byte.is_ascii_digit());
            match self.header.get(place).and_then(column) {
                Some(column) => cells[column] = text.to_owned(),
                None if text.is_empty() || is_row_number => {}
                None => return Err(format!("`{}` is in no column that the header names", shown(cell))),
            }
        }
        Ok(cells)
    }

    /// One that is never closed makes a cell of all the rows after it.
    fn has_open_quote(&self) -> bool {
        self.content.iter().filter(|byte| **byte == b'"').count() % 2 == 1
    }

    /// With the number of the line that ends at this offset.
    fn placed(&self, end: u64, fault: &str) -> String {
        let before = self.content.get(..end as usize).unwrap_or(self.content).trim_ascii_end();
        let line_end = if before.contains(&b'\n') { b'\n' } else { b'\r' };
        format!("line {}: {fault}", before.split(|byte| *byte == line_end).count())
    }
}

fn column(name: &[u8]) -> Option<usize> {
    let name = str::from_utf8(name).ok()?.trim().to_lowercase();
    COLUMNS.iter().position(|names| names.contains(&name.as_str()))
}

fn is_for_remarks(name: &[u8]) -> bool {
    REMARKS.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}

/// A note is a sentence in the first cell, and nothing else. One with a price as its second or last word may be a row
/// that lost its separator.
fn is_blank_or_note(record: &ByteRecord) -> bool {
    let first = String::from_utf8_lossy(record.get(0).unwrap_or_default());
    let words: Vec<&str> = first.split([' ', ',', ';', '\t', '|']).collect();
    let is_price =
        |word: &&str| word.trim_matches(['$', '€', '£']).chars().all(|mark| mark.is_ascii_digit() || mark == '.');
    let has_price = words.get(1).into_iter().filter(|word| !word.is_empty()).chain(words.last()).any(is_price);
    (first.is_empty() || (first.contains(' ') && !has_price)) && record.iter().skip(1).all(<[u8]>::is_empty)
}

fn means_total(word: &str) -> bool {
    let word = word.trim_matches(|letter: char| !letter.is_alphanumeric()).to_lowercase().replace(['-', '_'], "");
    TOTALS.split_whitespace().any(|total| total == word)
}

fn quote(cells: &Cells, mark: Option<char>, currency: &str) -> Result<Quote, String> {
    let [sku, region, spot, price, date, given] = cells;
    azure::expect_currency(Some(given), currency)?;
    let spot = match spot.to_lowercase().as_str() {
        "true" | "yes" | "1" => true,
        "false" | "no" | "0" | "" => false,
        _ => return Err(format!("spot is `{}`, and must be true or false", shown(spot.as_bytes()))),
    };
    if sku.is_empty() {
        return Err("it has no sku".into());
    }
    let product = Product { sku: sku.clone(), region: region.clone(), spot };
    if !book::is_valid(&product) {
        return Err(format!("`{}` is not what compute.sku and compute.region could name", book::named(&product)));
    }
    let dated = (!date.is_empty()).then(|| azure::date(date)).transpose()?;
    Ok(Quote { product, price: amount(price, mark)?, dated })
}

/// The last point or comma.
fn last_mark(price: &str) -> Option<char> {
    price.chars().rfind(|letter| matches!(letter, '.' | ','))
}

/// As `1,234` and `1.234` are: a little over one, or over a thousand.
fn is_ambiguous(price: &str) -> bool {
    price.split_once(['.', ',']).is_some_and(|(whole, places)| {
        let is_digits = whole.bytes().chain(places.bytes()).all(|byte| byte.is_ascii_digit());
        is_digits && (1..=3).contains(&whole.len()) && !whole.starts_with('0') && places.len() == 3
    })
}

/// The one that the file's other prices use, or else the one that goes with its separator. None if they use both.
fn decimal_mark<'p>(prices: impl Iterator<Item = &'p str>, separator: u8) -> Option<char> {
    let mut marks: BTreeSet<char> = prices.filter(|price| !is_ambiguous(price)).filter_map(last_mark).collect();
    match marks.len() {
        0 if separator == b';' => Some(','),
        0 => Some('.'),
        1 => marks.pop_first(),
        _ => None,
    }
}

fn amount(price: &str, files_mark: Option<char>) -> Result<Money, String> {
    let written = shown(price.as_bytes());
    let mark = last_mark(price);
    if is_ambiguous(price) && mark != files_mark {
        return Err(format!("`{written}` may have a mark for thousands: leave that out, or add a 0 to its decimals"));
    }
    let (whole, places) = mark.and_then(|mark| price.rsplit_once(mark)).unwrap_or((price, ""));
    let is_grouping = |letter| GAPS.contains(&letter) || (matches!(letter, '.' | ',') && Some(letter) != mark);
    let groups: Vec<&str> = whole.split(is_grouping).collect();
    let plain = format!("{}{}{places}", groups.concat(), if mark.is_some() { "." } else { "" });
    let amount = azure::amount(&plain).ok().filter(|_| groups.iter().skip(1).all(|group| group.len() == 3));
    amount.ok_or_else(|| format!("`{written}` is not a price such as 3.60"))
}

fn shown(cell: &[u8]) -> Text {
    Text::from(cell).clipped(40)
}

fn too_many() -> String {
    format!("there are more prices than the limit of {QUOTES} at a time")
}
