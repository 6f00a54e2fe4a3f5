//! A "no" that a user can act on.

use std::fmt;

use crate::RefusalKind;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refusal {
    /// Displays as Slurm's message, which scripts match.
    pub kind: RefusalKind,
    /// The value at fault, the limit, and what to do. May be empty.
    pub detail: String,
}

impl RefusalKind {
    /// `detail` names the value at fault, the limit, and what to do.
    pub fn because(self, detail: impl fmt::Display) -> Refusal {
        Refusal { kind: self, detail: detail.to_string() }
    }

    /// Slurm has no message for it that a script could match, so the detail is a sentence that stands alone.
    fn is_told_by_detail(self) -> bool {
        matches!(
            self,
            Self::Internal
                | Self::InvalidRequest
                | Self::NotFound
                | Self::StepNotStarted
                | Self::SubmitHostAway
                | Self::PricesRefused
        )
    }
}

impl From<RefusalKind> for Refusal {
    fn from(kind: RefusalKind) -> Self {
        Self { kind, detail: String::new() }
    }
}

impl Refusal {
    /// Whether the same request may succeed if it is sent again at once.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, RefusalKind::Unavailable | RefusalKind::Stale)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The detail may quote a user's words.
        let detail = crate::Text::from(self.detail.as_str());
        match (self.kind, detail.is_empty()) {
            (kind, true) => write!(f, "{kind}"),
            (kind, false) if kind.is_told_by_detail() => write!(f, "{detail}"),
            (kind, false) => write!(f, "{kind}: {detail}"),
        }
    }
}

impl std::error::Error for Refusal {}
