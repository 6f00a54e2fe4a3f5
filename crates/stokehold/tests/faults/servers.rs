//! A controller whose journal is on a server, at the moments that SQLite does not have.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use test_server::{Kind, Server};

use crate::cluster::open_folder;
use crate::start;

/// The job's name by which the relay knows the transaction that it is to spoil.
const MARK: &str = "in-doubt";

#[derive(Clone, Copy)]
enum Loss {
    Commit,
    Answer,
}

/// Passes bytes to and from the server, and hangs up once for each loss that it is given.
fn relay(listener: UnixListener, server: PathBuf, loss: Arc<Mutex<Option<Loss>>>) {
    for mut client in listener.incoming().flatten() {
        let (Ok(mut server), loss) = (UnixStream::connect(&server), loss.clone()) else { continue };
        let mut from = server.try_clone().unwrap();
        let mut to = client.try_clone().unwrap();
        std::thread::spawn(move || std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Both)));
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 20];
            let mut is_marked = false;
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                let has = |word: &str| buffer[..length].windows(word.len()).any(|bytes| bytes == word.as_bytes());
                is_marked |= has(MARK);
                let lost = loss.lock().unwrap().take_if(|_| is_marked && has("COMMIT"));
                lost.map(|_| client.shutdown(Shutdown::Both));
                if matches!(lost, Some(Loss::Commit)) || server.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            server.shutdown(Shutdown::Write)
        });
    }
}

fn check(kind: Kind) {
    let server = Server::start(kind);
    let folder = open_folder();
    let loss = Arc::new(Mutex::new(None));
    let real = server.folder().join("run");
    let socket = if kind == Kind::Postgres { ".s.PGSQL.5432" } else { "socket" };
    let url = server.url("stokehold").replace(real.to_str().unwrap(), folder.path().to_str().unwrap());
    let listener = UnixListener::bind(folder.path().join(socket)).unwrap();
    let losses = loss.clone();
    std::thread::spawn(move || relay(listener, real.join(socket), losses));
    let password = std::fs::read_to_string(server.password_file()).unwrap();
    let password = format!("controller.database-password={}", password.trim_end());
    let cluster = start(&[&format!("controller.database={url}"), &password]);
    let running = cluster.waiter("");
    let controller = cluster.pid("controller");

    for (job, lost) in [("2", Loss::Answer), ("3", Loss::Commit)] {
        *loss.lock().unwrap() = Some(lost);
        assert_eq!(cluster.sh(&format!("sbatch --parsable -H -J {MARK} --wrap true")), job);
        assert!(loss.lock().unwrap().is_none());
    }
    assert_eq!(cluster.sh("squeue -h -S i -o %i | xargs"), "1 2 3");
    assert!(cluster.log("controller").contains("whose outcome is unknown"));

    let largest =
        "{ echo '#!/bin/sh'; yes exit; } | head -c 16777216 >large.sh; sbatch --parsable -H large.sh 2>&1 || true";
    let said = cluster.sh(largest);
    assert!(if kind == Kind::MariaDb { said.contains("max_allowed_packet") } else { said == "4" }, "{said}");
    cluster.sh("touch stop");
    cluster.await_end(&running, "FAILED|7:0");
    assert_eq!((cluster.read("runs").as_str(), cluster.pid("controller")), ("run\n", controller));
    assert!(!cluster.sh("stokehold config; scontrol show config; cat ../cluster/log/*").contains("p#s@s"));
}

#[test]
#[ignore = "needs a database server"]
fn a_submission_whose_commit_on_mariadb_is_in_doubt_makes_one_job() {
    check(Kind::MariaDb);
}

#[test]
#[ignore = "needs a database server"]
fn a_submission_whose_commit_on_mysql_is_in_doubt_makes_one_job() {
    check(Kind::MySql);
}

#[test]
#[ignore = "needs a database server"]
fn a_submission_whose_commit_on_postgres_is_in_doubt_makes_one_job() {
    check(Kind::Postgres);
}
