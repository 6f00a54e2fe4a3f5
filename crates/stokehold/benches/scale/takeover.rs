//! Two controllers on one PostgreSQL server, which hand over to each other.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use test_server::{Kind, Server};
use transport::Authority;

use crate::cluster::{open_folder, stdout};
use crate::pool::{Jobs, Pool};
use crate::turns::{in_turns, milliseconds};
use crate::{FEW, patiently, ratio};

/// The standby asks for the lease only a few times a second, so single takeovers differ widely.
const TAKEOVERS: usize = 9;

struct Controller {
    state: PathBuf,
    process: Child,
}

impl Controller {
    fn start(state: PathBuf) -> Self {
        let mut daemon = Command::new(env!("CARGO_BIN_EXE_stokehold-daemon"));
        daemon.args(["controller", "--config"]).arg(state.with_extension("yaml")).arg("--state").arg(&state);
        let process = daemon.stderr(File::create(state.with_extension("log")).unwrap()).spawn().unwrap();
        Self { state, process }
    }

    fn is_following(&self) -> bool {
        fs::read_to_string(self.state.with_extension("log")).unwrap().contains("following the journal")
    }

    fn stop(&mut self) {
        kill(Pid::from_raw(self.process.id().cast_signed()), Signal::SIGTERM).unwrap();
        self.process.wait().unwrap();
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Returns its address.
fn configure(state: &Path, server: &Server) -> String {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let settings = format!(
        "controller: {{listen: '{address}', database: '{}', database-password-file: '{}'}}",
        server.url("stokehold"),
        server.password_file().display()
    );
    fs::write(state.with_extension("yaml"), settings).unwrap();
    address
}

pub fn measure(jobs: u64) {
    let server = Server::start(Kind::Postgres);
    let folder = open_folder();
    let addresses = ["one", "other"].map(|name| configure(&folder.path().join(name), &server));
    let mut leader = Controller::start(folder.path().join("one"));
    patiently(|| std::net::TcpStream::connect(&addresses[0]).is_ok());
    stdout(Command::new("cp").args(["-a", "one", "other"]).current_dir(folder.path()));
    let mut standby = Controller::start(folder.path().join("other"));
    let authority = Authority::open(&leader.state).unwrap();
    let mut pool = Pool::new(authority, folder.path().join("emulated"), addresses.join(","));
    pool.grow_to(1);

    let mut takeover_ms = || {
        in_turns(TAKEOVERS, || {
            patiently(|| standby.is_following());
            let time = milliseconds(|| {
                leader.stop();
                pool.submit(1, Jobs::Unlike);
            });
            leader = Controller::start(leader.state.clone());
            std::mem::swap(&mut leader, &mut standby);
            time
        })
    };
    pool.submit(FEW, Jobs::Unlike);
    let few = takeover_ms();
    pool.submit(jobs - FEW, Jobs::Unlike);
    let what = format!("from stopping the leader until its standby takes a job, with {FEW} pending and with {jobs}");
    ratio(&what, (few, takeover_ms()), "ms", 2.0);
}
