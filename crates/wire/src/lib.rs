//! Messages, framing, TLS and identity.
