//! A table of prices, as people type it and as spreadsheets save it.

use std::collections::BTreeSet;

use api::Quote;
use csv::StringRecord;
use model::{Money, Product};

use super::azure::{self, NodeProducts};
use super::error::{CsvError, PriceError, excerpt};
use super::prices::{self, MAX_QUOTES};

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

const SEPARATORS: [u8; 4] = *b",;\t|";
/// What spreadsheets and people call a row that sums up the others.
const TOTALS: &str = "total totals subtotal grandtotal sum average avg mean median min max count totaux soustotal moyenne \
                      insgesamt mittelwert summe gesamt gesamtsumme gesamtergebnis ergebnis \
                      zwischensumme totale totaal totalt somme somma suma summa soma razem celkem yhteensä итого 合计 合計";
/// What may stand between the thousands of a price, other than a point or a comma.
const THOUSANDS_SEPARATORS: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];

/// A row's cells, in the order of [`COLUMNS`].
type Cells = [String; COLUMNS.len()];

struct Table<'a> {
    content: &'a str,
    separator: u8,
    /// It stands after the header.
    reader: csv::Reader<&'a [u8]>,
    header: StringRecord,
}

pub fn read(
    content: &str,
    wanted: &NodeProducts<'_>,
    currency: &str,
    quotes: &mut Vec<Quote>,
) -> Result<(), PriceError> {
    let table = SEPARATORS.into_iter().find_map(|separator| Table::find(content, separator));
    let mut table = table.ok_or(CsvError::NoHeader)?;
    let rows = table.rows(wanted)?;
    let mark = decimal_mark(rows.iter().map(|(_, cells)| cells[PRICE].as_str()), table.separator);
    for (end, cells) in &rows {
        let quote = quote(cells, mark, currency).map_err(|fault| table.on_line(*end, fault))?;
        match wanted.spellings(&quote.product) {
            none if none.is_empty() => quotes.push(quote),
            products => quotes.extend(products.into_iter().map(|product| Quote { product, ..quote.clone() })),
        }
        if quotes.len() > MAX_QUOTES {
            return Err(PriceError::TooManyQuotes { limit: MAX_QUOTES });
        }
    }
    Ok(())
}

impl<'a> Table<'a> {
    /// The header is the first row that names both needed columns. What stands above it is a title.
    fn find(content: &'a str, separator: u8) -> Option<Self> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
        let mut reader = builder.from_reader(content.as_bytes());
        let mut header = StringRecord::new();
        while reader.read_record(&mut header).ok()? {
            let has = |wanted| header.iter().any(|name| column(name) == Some(wanted));
            if has(SKU) && has(PRICE) {
                return Some(Self { content, separator, reader, header });
            }
        }
        None
    }

    /// Those that are meant as prices, each with the offset of its end.
    fn rows(&mut self, wanted: &NodeProducts<'_>) -> Result<Vec<(u64, Cells)>, PriceError> {
        self.check_header()?;
        let mut rows = Vec::new();
        let mut record = StringRecord::new();
        while self.reader.read_record(&mut record).map_err(|_| CsvError::Malformed)? {
            if is_blank_or_note(&record) || record == self.header || self.is_total(&record, wanted) {
                continue;
            }
            let end = self.reader.position().byte();
            rows.push((end, self.cells(&record).map_err(|fault| self.on_line(end, fault.into()))?));
            if rows.len() > MAX_QUOTES {
                return Err(PriceError::TooManyQuotes { limit: MAX_QUOTES });
            }
        }
        Ok(rows)
    }

    /// A column that was passed over might be the one that says that a row is for Windows.
    fn check_header(&self) -> Result<(), CsvError> {
        let mut seen = BTreeSet::new();
        for name in self.header.iter().filter(|name| !name.is_empty() && !is_for_remarks(name)) {
            if !column(name).is_some_and(|column| seen.insert(column)) {
                return Err(CsvError::BadColumn(excerpt(name)));
            }
        }
        Ok(())
    }

    /// A node may have a SKU of such a name all the same.
    fn is_total(&self, record: &StringRecord, wanted: &NodeProducts<'_>) -> bool {
        let cell = |wanted| {
            let index = self.header.iter().position(|name| column(name) == Some(wanted));
            index.and_then(|index| record.get(index)).unwrap_or_default().to_owned()
        };
        let is_paid_for = |spot| {
            let product = Product { sku: cell(SKU), region: cell(REGION), spot };
            !wanted.spellings(&product).is_empty()
        };
        let cells = self.header.iter().zip(record).filter(|(name, _)| !is_for_remarks(name));
        let mut words = cells.flat_map(|(_, cell)| cell.split_whitespace());
        words.any(means_total) && !is_paid_for(false) && !is_paid_for(true)
    }

    fn cells(&self, record: &StringRecord) -> Result<Cells, CsvError> {
        if self.header.iter().skip(record.len()).any(|name| column(name).is_some()) {
            return Err(CsvError::ShortRow { cells: record.len(), columns: self.header.len() });
        }
        let mut cells = Cells::default();
        for (index, cell) in record.iter().enumerate() {
            let name = self.header.get(index).unwrap_or_default();
            let is_row_number = index == 0 && cell.bytes().all(|byte| byte.is_ascii_digit());
            match column(name) {
                Some(column) => cells[column] = cell.to_owned(),
                None if is_for_remarks(name) => self.check_remark(index, cell, &cells[PRICE])?,
                None if cell.is_empty() || is_row_number => {}
                None => return Err(CsvError::ExtraCell(excerpt(cell))),
            }
        }
        Ok(cells)
    }

    /// A remark must not have swallowed other rows, or a part of the price.
    fn check_remark(&self, index: usize, remark: &str, price: &str) -> Result<(), CsvError> {
        if remark.contains(['\r', '\n']) && self.has_open_quote() {
            return Err(CsvError::OpenQuote(excerpt(remark)));
        }
        let follows_price = index > 0 && self.header.get(index - 1).and_then(column) == Some(PRICE);
        let is_number = remark.starts_with(|letter: char| letter.is_ascii_digit());
        if self.separator == b',' && follows_price && is_number && !price.contains('.') {
            return Err(CsvError::SplitDecimals(excerpt(remark)));
        }
        Ok(())
    }

    /// One that is never closed makes a cell of all the rows after it.
    fn has_open_quote(&self) -> bool {
        self.content.matches('"').count() % 2 == 1
    }

    /// With the number of the line that ends at this offset.
    fn on_line(&self, end: u64, cause: PriceError) -> PriceError {
        let before = self.content.get(..end as usize).unwrap_or(self.content).trim_ascii_end();
        let line_end = if before.contains('\n') { '\n' } else { '\r' };
        PriceError::OnLine { line: before.split(line_end).count(), cause: cause.into() }
    }
}

fn column(name: &str) -> Option<usize> {
    let name = name.to_lowercase();
    COLUMNS.iter().position(|names| names.contains(&name.as_str()))
}

fn is_for_remarks(name: &str) -> bool {
    REMARKS.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// A note is a sentence in the first cell, and nothing else. One with a price as its second or last word may be a row
/// that lost its separator.
fn is_blank_or_note(record: &StringRecord) -> bool {
    let first = record.get(0).unwrap_or_default();
    let words: Vec<&str> = first.split([' ', ',', ';', '\t', '|']).collect();
    let is_price =
        |word: &&str| word.trim_matches(['$', '€', '£']).chars().all(|mark| mark.is_ascii_digit() || mark == '.');
    let has_price = words.get(1).into_iter().filter(|word| !word.is_empty()).chain(words.last()).any(is_price);
    (first.is_empty() || (first.contains(' ') && !has_price)) && record.iter().skip(1).all(str::is_empty)
}

fn means_total(word: &str) -> bool {
    let word = word.trim_matches(|letter: char| !letter.is_alphanumeric()).to_lowercase().replace(['-', '_'], "");
    TOTALS.split_whitespace().any(|total| total == word)
}

fn quote(cells: &Cells, mark: Option<char>, currency: &str) -> Result<Quote, PriceError> {
    let [sku, region, spot, price, date, given_currency] = cells;
    azure::expect_currency(Some(given_currency), currency)?;
    let spot = match spot.to_lowercase().as_str() {
        "true" | "yes" | "1" => true,
        "false" | "no" | "0" | "" => false,
        _ => return Err(CsvError::BadSpot(excerpt(spot)).into()),
    };
    if sku.is_empty() {
        return Err(CsvError::NoSku.into());
    }
    let product = Product { sku: sku.clone(), region: region.clone(), spot };
    if !prices::is_valid(&product) {
        return Err(CsvError::BadProduct { product: prices::product_name(&product) }.into());
    }
    let dated = if date.is_empty() { None } else { Some(azure::date(date)?) };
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

fn amount(price: &str, files_mark: Option<char>) -> Result<Money, PriceError> {
    let mark = last_mark(price);
    if is_ambiguous(price) && mark != files_mark {
        return Err(CsvError::AmbiguousPrice(excerpt(price)).into());
    }
    let (whole, places) = mark.and_then(|mark| price.rsplit_once(mark)).unwrap_or((price, ""));
    let is_grouping =
        |letter| THOUSANDS_SEPARATORS.contains(&letter) || (matches!(letter, '.' | ',') && Some(letter) != mark);
    let groups: Vec<&str> = whole.split(is_grouping).collect();
    let plain = format!("{}{}{places}", groups.concat(), if mark.is_some() { "." } else { "" });
    let amount = azure::amount(&plain).ok().filter(|_| groups.iter().skip(1).all(|group| group.len() == 3));
    amount.ok_or_else(|| PriceError::NotAPrice(excerpt(price)))
}
