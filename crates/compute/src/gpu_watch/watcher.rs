//! The watcher's process on the host side, which a driver may hang or crash at no cost to this daemon.

use std::io;
use std::os::fd::AsFd;

use launch::{GpuReport, GpuWatch};
use tokio::net::UnixStream;
use transport::link;

use crate::helper::{self, Helper};

const REPORT_BYTES: usize = 4 << 20;

/// Each is a reason for which the node drains itself.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("GPUs are not watched, as their watcher cannot be started: {0}")]
    Start(#[from] helper::Error),
    #[error("GPUs are not watched, as their watcher dies; `stokehold-step --gpus` may show why")]
    Ended(#[from] io::Error),
    #[error("GPU driver has not answered for {seconds} s")]
    Silent { seconds: u64 },
}

/// It ends when this is dropped, or else is killed when the next is started.
pub struct Watcher {
    socket: UnixStream,
}

impl Watcher {
    pub async fn start(helper: &Helper, order: &GpuWatch) -> Result<Self, Error> {
        let (near, far) = std::os::unix::net::UnixStream::pair()?;
        helper.start_gpu_watcher(far.as_fd()).await?;
        drop(far);
        near.set_nonblocking(true)?;
        let mut socket = UnixStream::from_std(near)?;
        link::write(&mut socket, order).await?;
        Ok(Self { socket })
    }

    pub async fn next(&mut self) -> Result<GpuReport, Error> {
        Ok(link::read(&mut self.socket, REPORT_BYTES).await?)
    }
}
