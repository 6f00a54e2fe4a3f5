//! A command's connection to the gateway. It waits out a restart of any daemon by sending the request again.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ipc::socket;
use model::RefusalKind;
use proto::{Message, frame};

use crate::{Attach, Call, CallKind, Error, GatewayStatus, Reply, Request};

/// Names the gateway's socket.
pub const SOCKET_VARIABLE: &str = "STOKEHOLD_SOCKET";
/// How many seconds a command waits for the cluster before it gives up.
pub const PATIENCE_VARIABLE: &str = "STOKEHOLD_TIMEOUT";
/// Where the snap's gateway listens.
pub const SNAP_SOCKET: &str = "/var/snap/stokehold/common/run/gateway.sock";

const PATIENCE: Duration = Duration::from_secs(120);
/// A request goes stale this much before its sender gives up, so that a commit that was begun in time is heard of.
const COMMIT_ALLOWANCE: Duration = Duration::from_secs(2);

/// A connection to the cluster. [`Client::default`] finds it as the commands do.
#[derive(Debug)]
pub struct Client {
    path: PathBuf,
    pub(crate) patience: Option<Duration>,
    stream: Option<UnixStream>,
}

/// `STOKEHOLD_SOCKET`; else that of the dev cluster whose `bin` holds this program; else the snap's.
pub fn gateway_socket() -> PathBuf {
    let beside = || Some(std::env::current_exe().ok()?.parent()?.parent()?.join("run/gateway.sock"));
    let named = std::env::var_os(SOCKET_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
    // One that is closed to this user is still the cluster that was meant.
    let is_there =
        |path: &PathBuf| path.try_exists().unwrap_or_else(|error| error.kind() == io::ErrorKind::PermissionDenied);
    named.or_else(|| beside().filter(is_there)).unwrap_or_else(|| SNAP_SOCKET.into())
}

impl Default for Client {
    fn default() -> Self {
        let seconds = std::env::var(PATIENCE_VARIABLE).ok().and_then(|seconds| seconds.parse::<u32>().ok());
        Self::at(&gateway_socket())
            .with_patience(Some(seconds.map_or(PATIENCE, |seconds| Duration::from_secs(seconds.max(1).into()))))
    }
}

impl Client {
    /// Connects on the first call.
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), patience: Some(PATIENCE), stream: None }
    }

    /// How long each call may take. `None` is for requests that wait for something, such as a job's end.
    pub fn with_patience(self, patience: Option<Duration>) -> Self {
        Self { patience, ..self }
    }

    /// Any request at all. A refusal comes back as an error.
    pub fn call(&mut self, request: Request) -> Result<Reply, Error> {
        self.repeat(CallKind::Request(request.encode_to_vec()))
    }

    pub fn status(&mut self) -> Result<GatewayStatus, Error> {
        match self.repeat(CallKind::Status)? {
            Reply::Status(status) => Ok(status),
            _ => Err(Error::Unexpected),
        }
    }

    /// A byte stream to a step on one node.
    pub fn attach(mut self, attach: Attach) -> Result<UnixStream, Error> {
        self.repeat(CallKind::Attach(attach))?;
        let stream = self.stream.ok_or(Error::Unexpected)?;
        stream.set_read_timeout(None)?;
        stream.set_write_timeout(None)?;
        Ok(stream)
    }

    fn repeat(&mut self, kind: CallKind) -> Result<Reply, Error> {
        let mut call = Call { patience_ms: None, repeated: false, kind };
        let start = Instant::now();
        let mut pause = Duration::from_millis(5);
        loop {
            let left = self.patience.map(|patience| patience.saturating_sub(start.elapsed()).max(pause));
            let cause = match self.once(&mut call, left)? {
                Ok(Reply::Refusal(refusal)) if refusal.is_transient() => {
                    call.repeated |= refusal.kind == RefusalKind::Unavailable;
                    refusal.detail
                }
                Ok(Reply::Refusal(refusal)) => return Err(refusal.into()),
                Ok(answer) => return Ok(answer),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => "the controller is silent".into(),
                Err(error) => format!("the gateway at {}: {error}", self.path.display()),
            };
            if let Some(patience) = self.patience.filter(|patience| start.elapsed() + pause >= *patience) {
                let seconds = patience.as_secs();
                return Err(if call.repeated {
                    Error::Unanswered { seconds, cause }
                } else {
                    Error::Unreachable { seconds, cause }
                });
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }

    /// The inner error is one that may pass.
    fn once(&mut self, call: &mut Call, left: Option<Duration>) -> Result<io::Result<Reply>, Error> {
        let stream = match self.stream.take().map_or_else(|| socket::connect(&self.path), Ok) {
            Ok(stream) => stream,
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return Ok(Err(error)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(Error::Private(self.path.clone()));
            }
            Err(source) => return Err(Error::NoGateway { path: self.path.clone(), source }),
        };
        let fresh = left.map(|left| left - COMMIT_ALLOWANCE.min(left / 4));
        call.patience_ms = fresh.map(|fresh| fresh.as_millis().try_into().unwrap_or(u32::MAX));
        let mut bytes = Vec::new();
        frame::encode(call, &mut bytes).map_err(|error| RefusalKind::Limit.because(error))?;
        stream.set_read_timeout(left)?;
        stream.set_write_timeout(left)?;
        // The gateway may refuse and hang up before it has read everything, and its reason is still worth reading.
        let sent = io::Write::write_all(&mut &stream, &bytes);
        let hung_up = sent.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        match sent
            .or_else(|error| if hung_up { Ok(()) } else { Err(error) })
            .and_then(|()| frame::read::<Reply>(&stream))
        {
            Ok(reply) => {
                self.stream = Some(stream).filter(|_| !hung_up);
                Ok(Ok(reply))
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(Error::Unreadable(error)),
            Err(error) => {
                call.repeated = true;
                Ok(Err(error))
            }
        }
    }
}
