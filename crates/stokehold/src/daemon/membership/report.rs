//! Tells `stokehold doctor` whether a daemon has joined each of its clusters, in a file beside the gateway's socket.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use config::Service;
use transport::enrol::Applicant;

/// One line of the file.
#[derive(Clone)]
pub struct JoinReport {
    path: Option<PathBuf>,
    lines: Arc<Mutex<BTreeMap<usize, String>>>,
    line: usize,
}

impl JoinReport {
    pub fn new(run: Option<&Path>, service: Service) -> Self {
        let path = run.map(|run| run.join(config::snap::join_status_file(service)));
        if let Some(path) = &path {
            let _ = fs::remove_file(path);
        }
        Self { path, lines: Arc::default(), line: 0 }
    }

    pub fn line(&self, line: usize) -> Self {
        Self { line, ..self.clone() }
    }

    pub fn joined(&self, applicant: &Applicant) {
        let roles = applicant.enrolment().unwrap_or_default().roles;
        let cluster = applicant.token.as_ref().map_or("its cluster", |token| &token.cluster);
        self.ok(format!("{} has joined {cluster} as {roles}", applicant.name));
    }

    pub fn ok(&self, message: String) {
        self.set_line(format!("ok {message}"));
    }

    pub fn fault(&self, message: String) {
        self.set_line(format!("fault {message}"));
    }

    fn set_line(&self, line: String) {
        let line = line.replace('\n', " ") + "\n";
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = &self.path
            && lines.insert(self.line, line.clone()) != Some(line)
            && let Err(error) = publish(path, &lines.values().map(String::as_str).collect::<String>())
        {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }
}

/// Compute is root, and others may write to the folder, so no file that is there already is opened.
fn publish(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_extension("joining-new");
    let _ = fs::remove_file(&draft);
    let mut file = File::create_new(&draft)?;
    file.write_all(text.as_bytes())?;
    file.set_permissions(Permissions::from_mode(0o644))?;
    fs::rename(&draft, path)
}
