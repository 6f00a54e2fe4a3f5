//! How this crate's types are encoded. The schema is in `crates/proto/proto`.

use proto::{message, oneof, schema};

use crate::{
    AccountsAnswer, AccountsQuestion, Answered, Commit, DaemonReport, Enrol, Enrolled, Enrolment, FromAccounts, Hello,
    NodeCommand, Notice, NoticesHello, Relay, Relayed, RelayedKind, Service, StreamHello, ToAccounts, ToNode,
    Watermark, Welcome,
};

oneof!(Service = schema::hello::Service { Node, Notices; Gateway, Accounts });
message!(Hello { service, protocol, seen });
message!(Watermark { position, next_job, term, seal });
message!(Welcome { refusal, cluster, journal, uptime_ms, epoch, protocol, other_settings, watermark });
oneof!(RelayedKind = schema::relayed::Kind { Relay; Abandoned });
message!(Relayed { id, kind });
message!(Relay { caller, request, expires_ms, repeated });
message!(Answered { id, reply, uptime_ms, watermark });
oneof!(optional NodeCommand = schema::to_node::Kind { Assign, Forget, Signal, Sample, Call, Configure; Synced });
message!(ToNode { kind, watermark });
oneof!(FromAccounts in kind = schema::from_accounts::Kind { Follow, Saved, Answer, Rates });
message!(AccountsAnswer { id, reply });
oneof!(ToAccounts in kind = schema::to_accounts::Kind { Commit, Question });
message!(Commit { position, facts });
message!(AccountsQuestion { id, position, caller, administrator, query, visible_accounts });
message!(StreamHello { ticket, uid });
message!(Enrol { name, daemon, needs, host, key, proof, secret, clock });
message!(Enrolled { refusal, wants_new_key, credentials, roles, certificate_seconds, notice });
message!(NoticesHello { addresses, report });
message!(DaemonReport { daemon, release, settings, faults, last_backup, issuer, trusted, next_authority });
message!(Notice { cluster, controllers, revoked, issuer, trusted, next_authority, settings });
message!(Enrolment { roles, at, certificate_seconds, addresses, token });
