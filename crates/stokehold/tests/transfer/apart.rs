//! Hosts in mount namespaces of their own. Each finds its own files at `here`, and no other host's anywhere.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use api::Error::Refused;
use api::{Attempt, Bundle, Client, Reply, Request};
use model::{BlobId, JobId, RefusalKind};
use transfer::content::{Sink, Source};
use transfer::spool::Spool;

use crate::cluster::{STOKEHOLD, open_folder, stdout, until};

/// The account `daemon`, which every Linux host has.
const USER: &str = "1";
const NODE: [&str; 3] = ["helper", "gateway", "compute"];

struct Host {
    pool: PathBuf,
    /// Its files, as the test sees them.
    folder: PathBuf,
    namespace: Child,
    daemons: BTreeMap<&'static str, Child>,
}

impl Host {
    fn start(pool: &Path, name: &str, settings: &str, daemons: &[&'static str]) -> Self {
        let ([x, y, z], folder) = (ipc::random::bytes().unwrap(), pool.join("hosts").join(name));
        let ip = format!("127.{}.{y}.{}", x % 254 + 1, z % 254 + 1);
        stdout(Command::new("install").arg("-d").args([&folder, &folder.join("run"), &folder.join("work")]));
        let usual = format!(
            "controller: {{listen: {ip}}}\n\
             compute: {{name: {name}, listen: {ip}, cpus: 2, bind-cpus: false, gres: none}}\n"
        );
        fs::write(folder.join("stokehold.yaml"), usual + settings).unwrap();
        // The scratch folders are in memory, as the tasks' copies of the input come to 20 GB. The size makes
        // copies that outlive their tasks fail the test rather than use up the machine's memory.
        let mounts = "mount --bind hosts/$0 here; mount -t tmpfs none hosts; \
                      mount -t tmpfs -o mode=755,size=3g none here/work; echo; exec cat";
        let mut holder = Command::new("unshare");
        holder
            .args(["--mount", "sh", "-ec", mounts, name])
            .current_dir(pool)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut namespace = holder.spawn().unwrap();
        assert_eq!(BufReader::new(namespace.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "");
        let mut host = Self { pool: pool.into(), folder, namespace, daemons: BTreeMap::new() };
        host.restart(daemons);
        until("the gateway listens", || host.folder.join("run/gateway.sock").exists());
        host
    }

    fn shell(&self, uid: &str, script: &str) -> Command {
        let mut command = Command::new("nsenter");
        let here = self.pool.join("here");
        command.args(["--mount", "--target", &self.namespace.id().to_string(), "--setuid", uid, "--setgid", uid]);
        command.args(["bash", "-ec", &format!("cd {}; {script}", here.display())]).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}/bin:/usr/bin:/bin", self.pool.display()));
        command.env("STOKEHOLD_SOCKET", here.join("run/gateway.sock"));
        command
    }

    #[track_caller]
    fn sh(&self, uid: &str, script: &str) -> String {
        stdout(&mut self.shell(uid, script))
    }

    #[track_caller]
    fn awaits(&self, condition: &str) {
        until(condition, || self.shell("0", condition).output().unwrap().status.success());
    }

    fn helper(options: &str) -> String {
        format!("exec {STOKEHOLD}-helper --run $PWD/helper --work $PWD/work {options}")
    }

    /// With SIGKILL.
    fn stop(&mut self, daemons: &[&'static str]) {
        for mut child in daemons.iter().filter_map(|name| self.daemons.remove(name)) {
            let _ = child.kill();
            child.wait().unwrap();
        }
    }

    fn restart(&mut self, daemons: &[&'static str]) {
        self.stop(daemons);
        for name in daemons {
            let daemon = |options| {
                format!("exec {STOKEHOLD}-daemon {name} --config stokehold.yaml --state state/{name} {options}")
            };
            let script = match *name {
                "helper" => {
                    Self::helper("--step $(command -v stokehold-step) --listen helper.sock --allow-system-users")
                }
                "gateway" => daemon("--socket $STOKEHOLD_SOCKET"),
                "compute" => {
                    daemon("--helper helper.sock --socket $PWD/run/compute.sock --gateway-socket $STOKEHOLD_SOCKET")
                }
                _ => daemon(""),
            };
            let log = File::options().create(true).append(true).open(self.folder.join(format!("{name}.log"))).unwrap();
            self.daemons.insert(name, self.shell("0", &script).stderr(log).spawn().unwrap());
        }
    }

    /// Every process of it ends, its jobs' too.
    fn halt(&mut self) {
        self.stop(&Vec::from_iter(self.daemons.keys().copied()));
        let _ = self.shell("0", &Self::helper("--release-all")).output();
    }

    fn client(&self) -> Client {
        Client::at(&self.folder.join("run/gateway.sock"))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.halt();
        let _ = self.namespace.wait();
        if std::thread::panicking() {
            let _ = Command::new("sh").args(["-c", "pwd; tail -n 15 *.log"]).current_dir(&self.folder).status();
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_hundred_tasks_share_200_mb_and_return_every_output_although_the_controller_and_the_nodes_restart() {
    let pool = open_folder();
    let pool = pool.path();
    let programs = [STOKEHOLD.to_owned(), format!("{STOKEHOLD}-step")];
    stdout(Command::new("install").args(["-d", "here", "hosts"]).current_dir(pool));
    stdout(Command::new("install").args(["-D", "-t"]).arg(pool.join("bin")).args(programs));
    let mut head = Host::start(pool, "head", "", &["controller", "gateway"]);
    let joining =
        |role: &str| format!("snap.mode: {role}\njoin: {}", head.sh("0", &format!("stokehold token --role {role}")));
    let mut desk = Host::start(pool, "desk", &joining("login"), &NODE);
    let [mut first, mut second] = ["node1", "node2"].map(|name| Host::start(pool, name, &joining("compute"), &NODE));
    desk.awaits(
        "[ \"$(stokehold sinfo -ho '%D %t')\" = '2 idle' ] && grep -q 'connected to the controller' compute.log",
    );

    desk.sh("0", &format!("install -d -m 700 -o {USER} -g {USER} home"));
    // Each task returns its own hundredth of the input, so between them they check all of it.
    let job = "n=$SLURM_ARRAY_TASK_ID; dd if=input of=part bs=2M skip=$n count=1 status=none; \
               [ ! -e $SLURM_SUBMIT_DIR ] && echo $(id -u) $(stat -c %s input)";
    desk.sh(
        USER,
        &format!(
            "cd home; head -c 200M /dev/urandom >input; stokehold sbatch -a 0-99 --transfer=if-needed \
         --transfer-input=input --transfer-remap=part=parts/%2a -o said/%a --wrap '{job}'"
        ),
    );
    // The job has been acknowledged, so it needs nothing more from here.
    desk.sh(USER, "mv home/input home/original");
    head.restart(&["controller"]);

    let delivered = |count: u32| format!("[ $(ls home/said | wc -l) -ge {count} ]");
    desk.awaits(&delivered(10));
    first.restart(&NODE);
    desk.awaits(&delivered(30));
    head.restart(&["controller"]);
    desk.awaits(&delivered(50));
    second.halt();
    second.restart(&NODE);
    desk.awaits(&delivered(70));
    desk.restart(&NODE);
    desk.awaits("queue=$(stokehold squeue -h); [ -z \"$queue\" ]");

    assert_eq!(
        desk.sh(USER, "stokehold squeue -hrt all -o %T | uniq -c | xargs; stokehold output | wc -l"),
        "100 COMPLETED\n1"
    );
    assert_eq!(desk.sh(USER, "stokehold why 1"), "Of 100 tasks of array 1: 100 completed (0-99).");
    assert_eq!(
        desk.sh(USER, "cd home; cat parts/* | cmp - original >&2; cat said/* | uniq -c | xargs"),
        "100 1 209715200"
    );
    assert_eq!(desk.sh("0", &format!("find home ! -uid {USER}")), "");
    let has_outputs = || crate::spooled(&head.folder.join("state/controller")).iter().any(|it| it.starts_with("out-"));
    until("the outputs are swept", || !has_outputs());
    let megabytes =
        |host: &Host, folder: &str| host.sh("0", &format!("du -sm {folder} | cut -f1")).parse::<u32>().unwrap();
    assert!((200..250).contains(&megabytes(&head, "state/controller/spool.db")), "the input is stored once");
    assert!((200..205).contains(&megabytes(&first, "state/compute/clusters/*/cache")), "a node keeps one copy");
    for host in [&desk, &first, &second].iter() {
        host.awaits("[ -z \"$(ls work)\" ]");
    }
    a_node_has_no_files_of_a_job_that_is_not_on_it(&desk, &first);
}

fn a_node_has_no_files_of_a_job_that_is_not_on_it(desk: &Host, node: &Host) {
    let submit = |node: &str| {
        let job = desk.sh("0", &format!("stokehold sbatch --parsable -w {node} --transfer=yes --wrap 'sleep 600'"));
        desk.awaits(&format!("[ $(stokehold squeue -hj {job} -o %t) = R ]"));
        let job = JobId(job.parse().unwrap());
        let query = api::JobQuery { filter: model::JobFilter::of(model::Selector::of(job)), ..Default::default() };
        let Reply::Jobs(page) = desk.client().call(Request::Jobs(query)).unwrap() else { panic!() };
        (Attempt { job, attempt: 0 }, page.jobs[0].job.spec.transfer.clone().unwrap().plan)
    };
    let (own, own_plan) = submit("node1");
    let (other, other_plan) = submit("node2");
    let get = |kind, id: &BlobId| Spool::new(node.client(), kind).get(id);
    let is_denied = |error| matches!(error, transfer::Error::Cluster(Refused(refusal)) if refusal.kind == RefusalKind::AccessDenied);
    assert!(get(Bundle::Inputs(own), &own_plan).is_ok());
    assert!(is_denied(get(Bundle::Inputs(other), &other_plan).unwrap_err()));
    assert!(is_denied(get(Bundle::Outputs(other), &other_plan).unwrap_err()));
    assert!(Spool::new(node.client(), Bundle::Outputs(other)).put(b"forged").is_err());
    // Nor has one user another's: job 1 is not root's.
    let theirs = Bundle::Inputs(Attempt { job: JobId(1), attempt: 0 });
    assert!(Spool::new(desk.client(), theirs).get(&own_plan).is_err());
}
