//! The helper on a private bus that plays the system bus.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{fs, path::PathBuf};

use zbus::{Connection, OwnedObjectPath, OwnedVariant, connection::Builder, fdo, object_server::SignalEmitter};

use crate::rig::*;

struct Bus(Child, String);

impl Bus {
    fn start(rig: &Rig) -> Self {
        let address = format!("unix:path={}", rig.path("bus").display());
        let policy = r#"<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>"#;
        let config =
            format!(r#"<busconfig><listen>{address}</listen><policy context="default">{policy}</policy></busconfig>"#);
        fs::write(rig.path("bus.conf"), config).unwrap();
        let mut command = Command::new("dbus-daemon");
        command.arg("--config-file").arg(rig.path("bus.conf")).arg("--print-address").stdout(Stdio::piped());
        let mut daemon = command.spawn().unwrap();
        BufReader::new(daemon.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        Self(daemon, address)
    }

    async fn serve(&self, rig: &mut Rig) -> Connection {
        rig.stop();
        let patience = std::time::Duration::from_secs(60);
        let client = Builder::address(self.1.as_str()).method_timeout(patience).build().await.unwrap();
        let bus = fdo::DBusProxy::new(&client).await.unwrap();
        let is_served = async || bus.name_has_owner("org.stokehold.Helper".try_into().unwrap()).await.unwrap();
        while is_served().await {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        let mut command = rig.command();
        command.args(["--step", "step", "--allow-system-users"]).env("DBUS_SYSTEM_BUS_ADDRESS", &self.1);
        let helper = rig.process.insert(command.spawn().unwrap());
        while !is_served().await {
            assert_eq!(helper.try_wait().unwrap(), None);
        }
        client
    }
}

impl Drop for Bus {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[tokio::test]
#[ignore = "needs a server: dbus-daemon"]
async fn every_method_refuses_a_caller_that_is_not_the_compute_daemon() {
    let mut rig = Rig::new();
    let bus = Bus::start(&rig);
    let helper = HelperProxy::new(&bus.serve(&mut rig).await).await.unwrap();
    let errors = [
        start(&helper, KEY, "").await.err(),
        helper.start_trial(KEY, Default::default(), (&std::io::pipe().unwrap().1).into()).await.err(),
        helper.pass_on(KEY, KEY).await.err(),
        helper.list("node1").await.err(),
        helper.measure(KEY).await.err(),
        helper.kill(KEY, true).await.err(),
        helper.release(KEY).await.err(),
    ];
    for error in errors {
        assert!(matches!(&error, Some(fdo::Error::AccessDenied(why)) if why.contains("and process")), "{error:?}");
    }
    assert_eq!(rig.count("work"), 0);
    rig.stop();
}

#[tokio::test]
#[ignore = "needs a server: dbus-daemon"]
async fn a_call_made_the_moment_the_name_appears_is_answered() {
    let mut rig = Rig::new();
    let bus = Bus::start(&rig);
    for _ in 0..50 {
        let helper = HelperProxy::new(&bus.serve(&mut rig).await).await.unwrap();
        assert!(matches!(helper.list("node1").await, Err(fdo::Error::AccessDenied(_))));
    }
    rig.stop();
}

/// Makes scopes beneath the given cgroup, and knows no `OOMPolicy`, like systemd before version 253.
struct Systemd(PathBuf);

type Properties = Vec<(String, OwnedVariant)>;

#[zbus::interface(name = "org.freedesktop.systemd1.Manager")]
impl Systemd {
    async fn start_transient_unit(
        &self,
        #[zbus(signal_emitter)] emitter: SignalEmitter<'_>,
        unit: &str,
        _mode: &str,
        properties: Properties,
        _others: Vec<(String, Properties)>,
    ) -> fdo::Result<OwnedObjectPath> {
        let mut properties: std::collections::HashMap<_, _> = properties.into_iter().collect();
        if properties.contains_key("OOMPolicy") || !properties.contains_key("Delegate") {
            return Err(fdo::Error::PropertyReadOnly("OOMPolicy".into()));
        }
        let pids: Vec<u32> = properties.remove("PIDs").unwrap().try_into().unwrap();
        fs::create_dir(self.0.join(unit)).unwrap();
        fs::write(self.0.join(unit).join("cgroup.procs"), pids[0].to_string()).unwrap();
        let job = OwnedObjectPath::try_from("/job/1").unwrap();
        emitter.emit("org.freedesktop.systemd1.Manager", "JobRemoved", &(1u32, &job, unit, "done")).await?;
        Ok(job)
    }
}

#[tokio::test]
#[ignore = "needs root, cgroup v2 and a server: dbus-daemon"]
async fn the_scope_is_asked_for_once_and_outlives_the_helper() {
    let mut lender = Rig::new();
    let mut rig = Rig::new();
    lender.serve(&[]).await;
    let bus = Bus::start(&rig);
    let systemd = Systemd(read(lender.path("run/cgroup")).into());
    let builder = Builder::address(bus.1.as_str()).serve_at("/org/freedesktop/systemd1", systemd);
    let _systemd = builder.name("org.freedesktop.systemd1").build().await.unwrap();

    drop(bus.serve(&mut rig).await);
    let scope = PathBuf::from(read(rig.path("run/cgroup")));
    let holder: u32 = read(scope.join("holder/cgroup.procs")).trim().parse().unwrap();
    until(|| status(holder, "CapPrm") == "0000000000000000").await;
    assert_eq!(fs::read_dir(format!("/proc/{holder}/fd")).unwrap().count(), 0);
    drop(bus.serve(&mut rig).await);
    assert!(runs(holder) && scope.as_os_str() == read(rig.path("run/cgroup")).as_str());
    assert!(rig.release_all() && !scope.exists());
    until(|| !runs(holder)).await;
}
