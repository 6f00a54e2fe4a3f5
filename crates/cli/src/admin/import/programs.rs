//! The site's own programs, and its `job_submit.lua`.

use std::path::Path;

use super::{Import, NO_SETTING, Pair, Severity, is_any};
use crate::encoding;

const AS_SITE_USER: &str = "it runs as `site.user`, never as root; sudo rules give it what it needs";

/// With what is different here, if anything is.
const PROGRAMS: &[(&str, &str, Option<&str>)] = &[
    ("Prolog", "site.prolog", Some(AS_SITE_USER)),
    ("Epilog", "site.epilog", Some(AS_SITE_USER)),
    ("RebootProgram", "site.reboot-program", Some(AS_SITE_USER)),
    ("PrologSlurmctld", "controller.prolog", Some(AS_SITE_USER)),
    ("EpilogSlurmctld", "controller.epilog", Some(AS_SITE_USER)),
    ("MailProg", "mail.program", Some(AS_SITE_USER)),
    ("SuspendProgram", "power.suspend-program", Some(AS_SITE_USER)),
    ("ResumeProgram", "power.resume-program", Some(AS_SITE_USER)),
    ("TaskProlog", "site.task-prolog", None),
    ("TaskEpilog", "site.task-epilog", None),
];

/// What a rule may call in Slurm, and not here.
const OUTSIDE_THE_SANDBOX: &[&str] =
    &["io.open", "io.popen", "io.lines", "os.execute", "os.getenv", "require", "dofile"];

impl Import {
    pub(super) fn programs(&mut self) {
        for (theirs, ours, change) in PROGRAMS {
            self.program(theirs, ours, *change);
        }
        if self.has("power.resume-program") {
            self.set("power.nodes-per-call", "unlimited");
        }
        self.health_check();
        self.prolog_flags();
    }

    fn program(&mut self, theirs: &str, ours: &str, change: Option<&str>) {
        let Some(pair) = self.take(theirs) else { return };
        if pair.value.contains('*') {
            self.lose(&pair, format!("{ours} is one program; write one that runs these"));
        } else if self.carry(&pair, ours, &pair.value)
            && let Some(change) = change
        {
            self.note(Severity::Changed, &pair, change);
        }
    }

    fn health_check(&mut self) {
        // Slurm runs it only if it is given an interval.
        let interval = self.take("HealthCheckInterval").filter(|pair| pair.value != "0");
        if interval.is_some_and(|pair| self.carry(&pair, "site.health-interval", &pair.value)) {
            let change = "it runs as `site.user`, never as root, and drains its node by failing";
            self.program("HealthCheckProgram", "site.health-check", Some(change));
        } else if let Some(pair) = self.take("HealthCheckProgram") {
            self.note(Severity::Needless, &pair, "it has no HealthCheckInterval");
        }
        let Some(pair) = self.take("HealthCheckNodeState") else { return };
        let has = |states: &[&str]| pair.value.split(',').any(|state| is_any(state.trim(), states));
        if has(&["idle", "nondrained_idle"]) && !has(&["any", "alloc", "mixed"]) {
            self.set("site.health-idle-only", "true");
        } else {
            self.note(Severity::Needless, &pair, "every node is checked, each in its own time");
        }
    }

    fn prolog_flags(&mut self) {
        for flag in self.take_items("PrologFlags") {
            match flag.value.to_ascii_lowercase().as_str() {
                "x11" => self.note(Severity::Needless, &flag, "--x11 always works"),
                "alloc" | "nohold" => {
                    self.note(
                        Severity::Needless,
                        &flag,
                        "the prolog always runs as the job starts, and steps wait for it",
                    );
                }
                "contain" => {
                    self.note(Severity::Changed, &flag, "`stokehold ssh-login` takes the place of pam_slurm_adopt");
                }
                _ => self.lose(&flag, NO_SETTING),
            }
        }
    }

    /// `file` is the `job_submit.lua` beside the settings.
    pub(super) fn job_submit(&mut self, file: Option<&Path>) {
        for plugin in self.take_items("JobSubmitPlugins") {
            match file {
                _ if !is_any(&plugin.value, &["lua", "job_submit/lua"]) => {
                    self.lose(&plugin, "write its rule in Lua, for controller.job-submit");
                }
                Some(file) => self.rules(&plugin, file),
                None => self.lose(&plugin, "no job_submit.lua lies beside this file; set controller.job-submit to it"),
            }
        }
    }

    fn rules(&mut self, plugin: &Pair, file: &Path) {
        let text = match encoding::read_rules(file) {
            Ok(text) => text,
            Err(error) => return self.lose(plugin, error),
        };
        let code = || text.lines().filter_map(|line| line.split("--").next());
        let is_called = |name: &&&str| {
            let follows = |rest: &str| rest.trim_start().starts_with(['(', '"', '\'']);
            code().any(|line| line.split(**name).skip(1).any(follows))
        };
        if let Some(name) = OUTSIDE_THE_SANDBOX.iter().find(is_called) {
            self.lose(plugin, format!("job_submit.lua calls {name}, and rules cannot reach files or programs"));
        } else if let Err(fault) = rules::run(&rules::Call::check(&text)) {
            self.lose(plugin, fault);
        } else {
            self.carry(plugin, "controller.job-submit", &text);
        }
    }
}
