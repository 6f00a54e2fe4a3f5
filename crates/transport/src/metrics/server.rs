//! The HTTP endpoint that Prometheus scrapes. It asks for no credentials, so what a caller can cost is bounded.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prometheus_client::encoding::prometheus_text;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Scrape;
use crate::Backoff;

/// Further callers wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 16;
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// For a whole exchange. Prometheus gives up after as long.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Answers `GET /metrics`. An address that is taken is tried until it is free: no job should stop for want of metrics.
pub async fn serve<F>(address: SocketAddr, scrape: impl Fn() -> F + Clone + Send + Sync + 'static) -> Infallible
where
    F: Future<Output = Scrape> + Send + 'static,
{
    let router = Router::new()
        .route("/metrics", get(move || respond(scrape())))
        .fallback((StatusCode::NOT_FOUND, "The metrics are at /metrics\n"));
    let listener = bind_when_free(address).await;
    tracing::info!("serving metrics at http://{address}/metrics");

    // `axum::serve` would limit neither the number of connections nor their time.
    let mut connections = JoinSet::new();
    let mut backoff = Backoff::default();
    loop {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => {
                connections.spawn(tokio::time::timeout(TIMEOUT, serve_one_request(stream, router.clone())));
            }
            Err(error) => backoff.pause("cannot accept a scrape", error).await,
        }
    }
}

async fn bind_when_free(address: SocketAddr) -> TcpListener {
    let mut backoff = Backoff::default();
    loop {
        match TcpListener::bind(address).await {
            Ok(listener) => return listener,
            Err(error) => backoff.pause(&format!("cannot serve metrics on {address}"), error).await,
        }
    }
}

async fn serve_one_request(stream: TcpStream, router: Router) -> hyper::Result<()> {
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await
}

async fn respond(scrape: impl Future<Output = Scrape>) -> Response {
    match scrape.await.encode() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
