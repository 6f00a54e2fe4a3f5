//! Files of prices: saved replies of the API, or CSV.

use model::{Product, Text};
use wire::{PriceImport, Quote};

use super::azure::{self, Choice, Page, Wanted};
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

pub fn read(import: &PriceImport, currency: &str) -> Result<Vec<Quote>, String> {
    let wanted = Wanted::new(&import.products);
    let (mut choice, mut quotes) = (Choice::new(&wanted, currency, true), Vec::new());
    for file in &import.files {
        let content = file.content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file.content).trim_ascii_start();
        let read = if content.starts_with(b"{") {
            serde_json::Deserializer::from_slice(content).into_iter::<Page>().try_for_each(|page| {
                choice.take(&page.map_err(|error| {
                    format!("not a reply of the prices API: {}", Text::from(error.to_string()).clipped(200))
                })?)
            })
        } else {
            table(content, &wanted, currency, &mut quotes)
        };
        read.map_err(|fault| format!("{}: {fault}", file.name.clone().clipped(200)))?;
    }
    quotes.extend(choice.quotes()?);
    if quotes.is_empty() {
        Err("there is no price of a Linux machine by the hour to import".into())
    } else {
        Ok(quotes)
    }
}

fn table(content: &[u8], wanted: &Wanted<'_>, currency: &str, quotes: &mut Vec<Quote>) -> Result<(), String> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).comment(Some(b'#')).from_reader(content);
    let mut places = [None; COLUMNS.len()];
    let expected = "the first line names the columns sku and price, and may add region, spot, date and currency";
    // A column that was passed over might be the one that says that a row is for Windows.
    for (place, name) in reader.headers().map_err(|error| error.to_string())?.iter().enumerate() {
        let column = COLUMNS.iter().position(|names| names.contains(&name.to_lowercase().as_str()));
        if column.is_none_or(|column| places[column].replace(place).is_some()) {
            return Err(format!("`{}` is no column, or is there twice: {expected}", Text::from(name).clipped(40)));
        }
    }
    if places[0].and(places[3]).is_none() {
        return Err(expected.into());
    }
    for record in reader.records() {
        let record = record.map_err(|error| error.to_string())?;
        let cells = places.map(|place| place.and_then(|place| record.get(place)).unwrap_or_default());
        let line = record.position().map_or(0, csv::Position::line);
        let quote = row(cells, currency).map_err(|fault| format!("line {line}: {fault}"))?;
        match wanted.spellings(&quote.product) {
            none if none.is_empty() => quotes.push(quote),
            products => quotes.extend(products.into_iter().map(|product| Quote { product, ..quote.clone() })),
        }
        if quotes.len() > QUOTES {
            return Err(format!("there are more prices than the limit of {QUOTES} at a time"));
        }
    }
    Ok(())
}

fn row([sku, region, spot, price, date, given]: [&str; COLUMNS.len()], currency: &str) -> Result<Quote, String> {
    azure::expect_currency(Some(given), currency)?;
    let spot = match spot.to_lowercase().as_str() {
        "true" | "yes" | "1" => true,
        "false" | "no" | "0" | "" => false,
        _ => return Err(format!("spot is `{}`, and must be true or false", Text::from(spot).clipped(40))),
    };
    let product = Product { sku: sku.into(), region: region.into(), spot };
    if !book::is_valid(&product) {
        return Err(format!("`{}` is not what compute.sku and compute.region could name", book::named(&product)));
    }
    let dated = (!date.is_empty()).then(|| azure::date(date)).transpose()?;
    Ok(Quote { product, price: azure::amount(price)?, dated })
}

#[cfg(test)]
mod tests {
    use wire::PriceFile;

    use super::*;

    fn imported(content: &str) -> Result<Vec<String>, String> {
        let files = vec![PriceFile { name: "file".into(), content: content.into() }];
        let products = vec![Product { sku: "D2".into(), region: "north".into(), spot: false }];
        let shown = |quote: Quote| {
            format!("{} {} {:?}", book::named(&quote.product), quote.price, quote.dated.map(|time| time.0))
        };
        Ok(read(&PriceImport { files, products }, "USD")?.into_iter().map(shown).collect())
    }

    #[test]
    fn a_csv_has_its_columns_in_any_order_and_takes_the_nodes_spelling() {
        let csv =
            "\u{feff}Price, sku,region,spot,date\r\n# rack 1\r\n3.60,d2,NORTH,,\r\n\"0.5\",big,,yes,1970-01-02\r\n";
        assert_eq!(imported(csv).unwrap(), ["D2 in north 3.60 None", "big (Spot) 0.50 Some(86400000)"]);
    }

    #[test]
    fn saved_pages_may_follow_one_another() {
        let page = |sku| {
            format!(
                r#"{{"Items": [{{"armSkuName": "{sku}", "armRegionName": "north", "type": "Consumption", "retailPrice": 2}}]}}"#
            )
        };
        assert_eq!(
            imported(&(page("D2") + "\n" + &page("D4"))).unwrap(),
            ["D2 in north 2.00 None", "D4 in north 2.00 None"]
        );
    }

    #[test]
    fn a_fault_is_named_with_its_file_and_line() {
        for (content, said) in [
            ("sku,price\nD2,1\nD4,free", "file: line 3: `free` is not a price"),
            ("sku,price,currency\nD2,1,EUR", "file: line 2: the price is in EUR"),
            ("sku,price,spot\nD2,1,maybe", "must be true or false"),
            ("sku,price\na b,1", "`a b` is not what compute.sku"),
            ("sku,price,os\nD2,1,Windows", "`os` is no column"),
            ("sku,price,sku\n", "is there twice"),
            ("sku,price\nD2", "found record with 1 field"),
            ("sku\nD2", "the first line names"),
            ("", "the first line names"),
            ("sku,price", "no price"),
            (r#"{"Items": [{"#, "not a reply of the prices API"),
            (r#"{"Error": {}}"#, "missing field `Items`"),
        ] {
            let fault = imported(content).unwrap_err();
            assert!(fault.contains(said), "{fault}");
        }
    }
}
