//! The cluster's settings, and the audit log.

use model::*;

use crate::{message, oneof, schema};

message!(ClusterSettings { settings, heard });
oneof!(SettingSource = schema::setting::Source { Command, Host; Restored });
message!(Setting { key, value, hosts, source });
message!(HostSource { host, origin });
message!(HeardSettings { host, values });
message!(SettingValue { key, value });
message!(HostSettings { values });
message!(OwnSetting { key, value, origin });
message!(SettingsEdit { hosts, set, unset, prune });
message!(SettingChange { key, hosts, from, to });

message!(AuditEntry { actor, action, kind, names, user, changes });
message!(Actor { uid, host });
message!(FieldChange { field, from, to });
