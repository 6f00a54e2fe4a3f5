//! Files of prices: saved replies of the API, or CSV.

use api::{PriceImport, Quote};
use model::Text;

use super::azure::{Keep, NodeProducts, Page, QuoteCollector};
use super::csv_file;
use super::error::PriceError;

pub fn read(import: &PriceImport, currency: &str) -> Result<Vec<Quote>, PriceError> {
    let wanted = NodeProducts::new(&import.products);
    let mut collector = QuoteCollector::new(&wanted, currency, Keep::AllProducts);
    let mut quotes = Vec::new();
    for file in &import.files {
        // A byte-order mark selects UTF-16. A bad byte becomes U+FFFD, which a note may have but no name or price.
        let (text, _, _) = encoding_rs::UTF_8.decode(&file.content);
        let read = if text.trim_start().starts_with('{') {
            read_replies(&text, &mut collector)
        } else {
            csv_file::read(&text, &wanted, currency, &mut quotes)
        };
        read.map_err(|cause| PriceError::InFile { file: file.name.clone().clipped(200), cause: cause.into() })?;
    }
    quotes.extend(collector.quotes()?);
    if quotes.is_empty() {
        return Err(PriceError::NothingToImport);
    }
    Ok(quotes)
}

fn read_replies(text: &str, collector: &mut QuoteCollector<'_>) -> Result<(), PriceError> {
    for page in serde_json::Deserializer::from_str(text).into_iter::<Page>() {
        let page = page.map_err(|error| PriceError::Json(Text::from(error.to_string()).clipped(200)))?;
        collector.add_page(&page)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use api::PriceFile;
    use model::Product;

    use super::*;
    use crate::cost::prices;

    fn imported(content: impl Into<Vec<u8>>) -> Result<Vec<String>, String> {
        let files = vec![PriceFile { name: "file".into(), content: content.into() }];
        let products = vec![Product { sku: "D2".into(), region: "north".into(), spot: false }];
        let shown = |quote: Quote| {
            format!("{} {} {:?}", prices::product_name(&quote.product), quote.price, quote.dated.map(|time| time.0))
        };
        Ok(read(&PriceImport { files, products }, "USD")
            .map_err(|error| error.to_string())?
            .into_iter()
            .map(shown)
            .collect())
    }

    #[test]
    fn a_csv_has_its_columns_in_any_order_and_takes_the_nodes_spelling() {
        let csv =
            "\u{feff}Price, sku,region,spot,date\r\n# rack 1\r\n3.60,d2,NORTH,,\r\n\"0.5\",big,,yes,1970-01-02\r\n";
        assert_eq!(imported(csv).unwrap(), ["D2 in north 3.60 None", "big (Spot) 0.50 Some(86400000)"]);
    }

    #[test]
    fn a_spreadsheets_separators_titles_gaps_and_totals_change_no_price() {
        for csv in [
            "sku,price\nD4,3.125\nD8,1200.5\n",
            "sku;price\r\nD4;3,125\r\nD8;1.200,50\r\n",
            "sku;price\nD4;3.125\nD8;1200.5\n",
            "sku,price,Notes\nD4,3.125,in total\nD8,1200.5\n",
            "sep=;\nsku;price;;\nD4;3,125;;\n;;;\nD8;1\u{a0}200,5;;\nSumme;1203,625;;\n",
            "sku,price\nD4,3.125\nD8,1200.5\nGrand_Total,1203.625\nMax,1200.5\nSous-total,1\n",
            "sku\tprice\nD4\t3,125\n \nD8\t1200,5\n",
            "Prices, by the hour\n\n,\nsku,price\nD4,3.125\n,\nD8,\"1,200.50\"\nTotal,1203.625\nFrom our reseller\n",
            "region,sku,price\n,D4,3.125\nnorth Total,,3.125\nregion,sku,price\n,D8,1200.5\nTOTAL:,,1203.625\n",
            ",sku,price\n0,D4,3.125\n1,D8,1200.5\n,Grand Total,1203.625\n",
        ] {
            assert_eq!(imported(csv), Ok(vec!["D4 3.125 None".into(), "D8 1200.50 None".into()]), "{csv}");
        }
        assert_eq!(imported("sku,price\ntotal-gpu,2").unwrap(), ["total-gpu 2.00 None"]);
    }

    #[test]
    fn a_file_may_be_utf_16_and_only_its_notes_may_have_bad_bytes() {
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let file: Vec<u8> = "\u{feff}sku\tprice\r\nD4\t2\r\n".encode_utf16().flat_map(to_bytes).collect();
            assert_eq!(imported(file).unwrap(), ["D4 2.00 None"]);
        }
        assert_eq!(imported(b"sku,price,notes\nD4,2.0,caf\xe9").unwrap(), ["D4 2.00 None"]);
        assert!(imported(b"sku,price\nD\xe9,2").unwrap_err().contains("is not what compute.sku"));
        assert!(imported(b"sku,price\nD4,1\xa0200").unwrap_err().contains("is not a price"));
    }

    #[test]
    fn saved_pages_may_follow_one_another() {
        let page = |sku| {
            format!(
                r#"{{"Items": [{{"armSkuName": "{sku}", "armRegionName": "north", "type": "Consumption", "retailPrice": 2}}]}}"#
            )
        };
        assert_eq!(
            imported(page("D2") + "\n" + &page("D4")).unwrap(),
            ["D2 in north 2.00 None", "D4 in north 2.00 None"]
        );
    }

    #[test]
    fn a_fault_is_named_with_its_file_and_line() {
        for (content, said) in [
            ("sku;price;notes\nD2;1;\"open\nD4;2;x", "is never closed"),
            ("sku,price,notes\nD2,3,60 per hour", "may be the price's decimals"),
            ("sku,price\nD4 2.5 USD", "line 2: it has 1 cells"),
            ("sku,price\nD8 $3", "line 2: it has 1 cells"),
            ("sku,price\nD2,1\nD4,free", "file: line 3: `free` is not a price"),
            ("sku,price,currency\nD2,1,EUR", "file: line 2: the price is in EUR"),
            ("sku,price,spot\nD2,1,maybe", "must be true or false"),
            ("sku,price\na b,1", "`a b` is not what compute.sku"),
            ("sku,price,os\nD2,1,Windows", "`os` is no column"),
            ("sku,price,sku\n", "is there twice"),
            ("sku,price\nD2", "line 2: it has 1 cells, and the header has 2"),
            ("sku\nD2", "no line names the columns"),
            ("", "no line names the columns"),
            ("sku,price", "no price"),
            ("\r\nPrices\r\n\r\nsku;price\r\n# so\r\n\r\nD2;\r\n", "line 7: `` is not a price"),
            ("sku,price\nD2,3,60", "line 2: `60` is in no column"),
            ("sku,price,notes\nD2,3,60", "`60` may be the price's decimals"),
            ("sku,price\n,3", "line 2: it has no sku"),
            ("sku,price\nD2,\"1,234\"", "line 2: `1,234` may have a mark for thousands"),
            ("sku;price\nD2;1.234", "line 2: `1.234` may have a mark for thousands"),
            ("sku;price\nD2;1,234\nD4;0.5", "line 2: `1,234` may have a mark for thousands"),
            ("sku;price\nD2;1,2,3", "`1,2,3` is not a price"),
            ("sku;price\nD2;1.2,3", "`1.2,3` is not a price"),
            (r#"{"Items": [{"#, "not a reply of the prices API"),
            (r#"{"Error": {}}"#, "missing field `Items`"),
        ] {
            let fault = imported(content).unwrap_err();
            assert!(fault.contains(said), "{fault}");
        }
    }
}
