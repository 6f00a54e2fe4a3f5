//! The hosts of a cluster, and the tokens that let them join.

use model::{Invitation, JoinToken, Roles, Rotation, Time, Token};

/// For administrators.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberRequest {
    MakeToken(TokenOrder),
    /// Its id.
    RevokeToken(String),
    /// Its name.
    RevokeHost(String),
    /// The hosts after this name. The first page has the tokens and the refusals too.
    List(String),
    /// Begins to replace the CA, if it still has this public key and no rotation is under way.
    Rotate(Vec<u8>),
    /// Asks only for the reply's `authority`.
    Authority,
}

/// Asks for a token with which a host can join.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TokenOrder {
    /// Chosen by the command, so that a repeated request makes no second token.
    pub secret: Token,
    pub roles: Roles,
    pub many: bool,
    /// Absent: it never expires.
    pub seconds: Option<u64>,
    pub certificate_seconds: u32,
}

/// The answer to a [`MemberRequest`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberReply {
    pub invitation: Option<Invitation>,
    pub warnings: Vec<String>,
    pub tokens: Vec<JoinToken>,
    pub hosts: Vec<HostView>,
    pub next: Option<String>,
    pub refused: Vec<RefusedJoin>,
    pub now: Time,
    pub authority: Option<AuthorityView>,
}

/// The cluster's CA.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuthorityView {
    /// The public key of the one that signs now.
    pub key: Vec<u8>,
    pub rotation: Option<Rotation>,
    /// The hosts that the rotation waits for, as a host list.
    pub awaited: String,
}

/// A host that belongs to the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostView {
    pub name: String,
    pub roles: Roles,
    /// These two are absent for a controller that made its own certificate.
    pub joined: Option<Time>,
    pub token: Option<Vec<u8>>,
    pub revoked: Option<Time>,
    pub connected: bool,
    /// Of a controller.
    pub addresses: Vec<String>,
}

/// A host that tried to join, and why it could not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RefusedJoin {
    /// Absent if it did not get as far as saying.
    pub name: Option<String>,
    pub address: String,
    pub cause: String,
    pub at: Time,
}
