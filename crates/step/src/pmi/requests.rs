//! What each of PMI's commands does.

use super::kvs::{LONGEST_KEY, LONGEST_VALUE, process_mapping};
use super::message::{Message, Version};
use super::{Pmi, Waiting, abort_by};

const MAPPING: &[u8] = b"PMI_process_mapping";

/// Under which a task's ring values are published. No task's own key can hold a NUL.
fn ring_key(side: &str, rank: u32) -> Vec<u8> {
    format!("\0{side}{rank}").into_bytes()
}

/// The start of a version 2 answer.
fn response(request: &Message, succeeded: bool) -> Message {
    let response = Message::new([request.get("cmd"), b"-response"].concat());
    let response = match request.get("thrid") {
        [] => response,
        thread => response.with("thrid", thread),
    };
    response.with("rc", if succeeded { "0" } else { "-1" })
}

fn found(request: &Message, value: Option<impl AsRef<[u8]>>) -> Message {
    match value {
        Some(value) => response(request, true).with("found", "TRUE").with("value", value),
        None => response(request, true).with("found", "FALSE"),
    }
}

impl Pmi {
    pub(super) fn serve(&mut self, local: usize, request: Message) {
        let version = self.tasks[local].version;
        let answer = match (request.get("cmd"), version) {
            (b"abort", _) => return self.abort_for(local, &request),
            (b"barrier_in" | b"kvs-fence" | b"ring", _) => return self.enter_barrier(local, request),
            (_, Version::One) => self.serve_version_1(local, &request),
            (_, Version::Two) => self.serve_version_2(local, request),
        };
        if let Some(answer) = answer {
            self.tasks[local].answer(&answer, version);
        }
    }

    fn serve_version_1(&mut self, local: usize, request: &Message) -> Option<Message> {
        let done = |command: &str| Message::new(command).with("rc", "0");
        let failed = |command: &str, why: &str| Message::new(command).with("rc", "-1").with("msg", why);
        Some(match request.get("cmd") {
            b"init" if request.get("pmi_version") == b"2" => {
                self.tasks[local].version = Version::Two;
                done("response_to_init").with("pmi_version", "2").with("pmi_subversion", "0")
            }
            b"init" => done("response_to_init").with("pmi_version", "1").with("pmi_subversion", "1"),
            b"get_maxes" => done("maxes")
                .with("kvsname_max", "256")
                .with("keylen_max", LONGEST_KEY.to_string())
                .with("vallen_max", LONGEST_VALUE.to_string()),
            b"get_appnum" => done("appnum").with("appnum", self.tasks[local].program.to_string()),
            b"get_my_kvsname" => done("my_kvsname").with("kvsname", &self.name),
            b"get_universe_size" => done("universe_size").with("size", self.size.to_string()),
            b"put" if self.space.put(request.get("key"), request.get("value")) => done("put_result"),
            b"put" => failed("put_result", "key_value_space_is_full"),
            b"get" => match self.look_up(request.get("key")) {
                Some(value) => done("get_result").with("value", value),
                None => failed("get_result", "key_not_found"),
            },
            b"finalize" => done("finalize_ack"),
            // A request to spawn has many lines with no command, and then this one.
            b"" => return None,
            b"endcmd" => failed("spawn_result", "not_supported"),
            b"publish_name" => failed("publish_result", "not_supported"),
            b"unpublish_name" => failed("unpublish_result", "not_supported"),
            b"lookup_name" => failed("lookup_result", "not_supported"),
            _ => failed("error", "unknown_command"),
        })
    }

    fn serve_version_2(&mut self, local: usize, request: Message) -> Option<Message> {
        let key = request.get("key");
        let value = request.get("value");
        let task = &self.tasks[local];
        Some(match request.get("cmd") {
            b"fullinit" => response(&request, true)
                .with("pmi-version", "2")
                .with("pmi-subversion", "0")
                .with("rank", task.rank.to_string())
                .with("size", self.size.to_string())
                .with("appnum", task.program.to_string())
                .with("debugged", "FALSE")
                .with("pmiverbose", "FALSE"),
            b"job-getid" => response(&request, true).with("jobid", &self.name),
            b"kvs-put" => response(&request, self.space.put(key, value)),
            b"kvs-get" => found(&request, self.look_up(key)),
            b"info-getjobattr" if key == b"universeSize" => found(&request, Some(self.size.to_string())),
            b"info-getjobattr" if key == MAPPING => found(&request, self.look_up(key)),
            b"info-getjobattr" => found(&request, None::<&[u8]>),
            b"info-putnodeattr" => {
                let stored = self.node_space.put(key, value);
                self.wake_attribute_waiters();
                response(&request, stored)
            }
            b"info-getnodeattr" => match self.node_attribute(key) {
                None if request.get("wait").eq_ignore_ascii_case(b"true") => {
                    self.tasks[local].waiting = Some(Waiting::Attribute(request));
                    return None;
                }
                value => found(&request, value),
            },
            b"finalize" => response(&request, true),
            _ => response(&request, false).with("errmsg", "not supported"),
        })
    }

    fn look_up(&self, key: &[u8]) -> Option<Vec<u8>> {
        let mapping = || process_mapping(&self.allocations).map(String::into_bytes);
        if key == MAPPING { self.mapping.get_or_init(mapping).clone() } else { self.space.get(key).map(Vec::from) }
    }

    fn node_attribute(&self, key: &[u8]) -> Option<Vec<u8>> {
        let ranks = self.tasks.iter().map(|task| task.rank.to_string());
        match key {
            b"localRanksCount" => Some(self.tasks.len().to_string().into()),
            b"localRanks" => Some(ranks.collect::<Vec<_>>().join(",").into()),
            _ => self.node_space.get(key).map(Vec::from),
        }
    }

    fn wake_attribute_waiters(&mut self) {
        for task in &mut self.tasks {
            if let Some(Waiting::Attribute(request)) = &task.waiting
                && let Some(value) = self.node_space.get(request.get("key"))
            {
                let answer = found(request, Some(value));
                task.waiting = None;
                task.answer(&answer, Version::Two);
            }
        }
    }

    fn enter_barrier(&mut self, local: usize, request: Message) {
        if request.get("cmd") == b"ring" {
            for side in ["ring-left", "ring-right"] {
                self.space.put(&ring_key(side, self.tasks[local].rank), request.get(side));
            }
        }
        self.tasks[local].waiting = Some(Waiting::Barrier(request));
        self.check_barrier();
    }

    pub(super) fn release_barrier(&mut self) {
        for task in &mut self.tasks {
            let Some(Waiting::Barrier(request)) = task.waiting.take() else { continue };
            let neighbour = |side, ahead| self.space.get(&ring_key(side, (task.rank + ahead) % self.size));
            let answer = match request.get("cmd") {
                b"barrier_in" => Message::new("barrier_out").with("rc", "0"),
                b"ring" => response(&request, true)
                    .with("ring-count", task.rank.to_string())
                    .with("ring-left", neighbour("ring-right", self.size - 1).unwrap_or_default())
                    .with("ring-right", neighbour("ring-left", 1).unwrap_or_default()),
                _ => response(&request, true),
            };
            task.answer(&answer, task.version);
        }
    }

    fn abort_for(&mut self, local: usize, request: &Message) {
        let code = std::str::from_utf8(request.get("exitcode")).ok().and_then(|code| code.parse::<i64>().ok());
        let said = [request.get("msg"), request.get("error_msg")].into_iter().find(|said| !said.is_empty());
        self.abort(abort_by(self.tasks[local].rank, code, said.unwrap_or_default()));
    }
}
