//! `--mpi=pmix`. The library has threads and `step` forks, so the server is a process of its own, one more of the
//! step's. `step` only carries its keys and barriers to and from srun.

pub mod server;

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use launch::stream::{Item, Packet};
use model::environment::Environment;
use proto::frame;

use crate::error::{Doing, Error};
use crate::files::Files;
use crate::program::c_string;
use crate::sys;
use crate::tasks::Tasks;

pub const FLAG: &str = "--pmix";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Pmix {
    server: Option<Connection>,
    /// For each of the node's tasks.
    pub variables: Vec<Environment>,
}

impl Pmix {
    /// The server has the tasks' environment, so that it finds the library and the settings that they do.
    pub fn start(launch: &Tasks, environment: &Environment, files: &mut Files) -> Result<Self, Error> {
        let starting = "start the PMIx server";
        let ((ours, theirs), null) = (UnixStream::pair().doing(starting)?, files.null()?);
        sys::spawn(&sys::Child {
            program: c"/proc/self/exe",
            argv: &[&b"stokehold-step"[..], FLAG.as_bytes(), launch.site.folder.as_os_str().as_bytes()].map(c_string),
            environment: &environment.to_bytes(),
            pid_variable: None,
            stdio: [theirs.as_fd(), null.as_fd(), null.as_fd()],
            extra: None,
            terminal: false,
            limits: &[],
            cpus: None,
            cgroup: None,
        })
        .doing(starting)?;
        drop(theirs);
        ours.set_read_timeout(Some(PATIENCE)).and_then(|()| frame::write(&ours, &launch.go)).doing(starting)?;
        let for_task = |_| match frame::read::<Packet>(&ours).ok().and_then(|packet| packet.item) {
            Some(Item::Input(variables)) => Ok(Environment::from_bytes(&variables.bytes)),
            Some(Item::Notice(why)) => Err(Error::Pmix(why)),
            _ => Err(Error::Pmix(format!("its server died, or was silent for {} s", PATIENCE.as_secs()))),
        };
        let variables = launch.ranks.iter().map(for_task).collect::<Result<_, _>>()?;
        ours.set_nonblocking(true).doing(starting)?;
        Ok(Self { server: Some(Connection::new(ours.into())), variables })
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.server.iter().for_each(|server| server.watch(watch));
    }

    /// What srun has passed on from the other nodes.
    pub fn hear(&mut self, item: Item) {
        if let (Some(server), Item::Keys(_) | Item::Barrier) = (&mut self.server, &item) {
            server.put(&Packet { item: Some(item), ..Packet::default() });
        }
    }

    /// What the server has for srun.
    pub fn advance(&mut self, ready: &Ready) -> Vec<Item> {
        let Some(server) = &mut self.server else { return Vec::new() };
        server.flush();
        server.fill(ready);
        let items = std::iter::from_fn(|| server.take::<Packet>()).filter_map(|packet| packet.item).collect();
        self.server.take_if(|server| server.is_closed());
        items
    }
}
