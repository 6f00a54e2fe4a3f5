//! A stand-in for the Azure Retail Prices API, on loopback.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const SKU: &str = "Standard_HB120rs_v2";

#[derive(Default)]
struct State {
    replies: VecDeque<String>,
    asked: Vec<(Instant, String)>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

pub fn reply(status: &str, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n{body}", body.len())
}

/// `name` ends the `skuName`, and `system` the `productName`.
pub fn item(price: &str, name: &str, system: &str, kind: &str) -> String {
    format!(
        r#"{{"currencyCode": "USD", "tierMinimumUnits": 0.0, "retailPrice": {price}, "unitPrice": {price},
        "armRegionName": "westeurope", "effectiveStartDate": "2023-01-01T00:00:00Z", "meterName": "HB120rs v2{name}",
        "productName": "Virtual Machines HBv2 Series{system}", "skuName": "HB120rs v2{name}", "type": "{kind}",
        "serviceName": "Virtual Machines", "unitOfMeasure": "1 Hour", "armSkuName": "{SKU}"}}"#
    )
}

pub fn body(items: &[String], next: Option<&str>) -> String {
    let count = items.len();
    let items = items.join(",");
    let next = next.map_or("null".into(), |link| format!("\"{link}\""));
    format!(
        r#"{{"BillingCurrency": "USD", "CustomerEntityId": "Default", "CustomerEntityType": "Retail",
        "Items": [{items}], "NextPageLink": {next}, "Count": {count}}}"#
    )
}

pub fn page(items: &[String], next: Option<&str>) -> String {
    reply("200 OK", "Content-Type: application/json\r\n", &body(items, next))
}

fn answer(mut stream: impl Read + Write, state: &Mutex<State>) {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(request) = head.into_iter().next() else { return };
    let mut state = state.lock().unwrap();
    state.asked.push((Instant::now(), request));
    let next = state.replies.pop_front().unwrap_or_else(|| reply("404 Not Found", "", ""));
    let _ = stream.write_all(next.as_bytes());
}

impl Server {
    /// It lasts until the test's process ends.
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// With a certificate that no system trusts, which is returned in PEM.
    pub fn start_with_tls() -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "ring builds with a C compiler alone")]
        let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = builder.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        (Self::listen(Some(Arc::new(tls))), made.cert.pem())
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}/api/retail/prices", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let server = Self { url, state: state.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                match &tls {
                    Some(tls) => answer(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream), &state),
                    None => answer(stream, &state),
                }
            }
        });
        server
    }

    /// What the next requests get, in order.
    pub fn will_give(&self, replies: impl IntoIterator<Item = String>) {
        *self.state.lock().unwrap() = State { replies: replies.into_iter().collect(), asked: Vec::new() };
    }

    /// When each request since then came, and its first line.
    pub fn asked(&self) -> Vec<(Instant, String)> {
        self.state.lock().unwrap().asked.clone()
    }

    /// Every row but the right one, and then that.
    pub fn two_pages(&self, price: &str) -> [String; 2] {
        let others = [
            item("20498.0", "", "", "Reservation"),
            item("9.1", "", " Windows", "Consumption"),
            item("0.72", " Low Priority", "", "Consumption"),
            item("0.468", " Spot", "", "Consumption"),
        ];
        [page(&others, Some(&format!("{}?$skip=1000", self.url))), page(&[item(price, "", "", "Consumption")], None)]
    }
}
