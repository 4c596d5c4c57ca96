//! Why a request to GitHub failed.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// After `Offline`, GitHub may have acted all the same: read again before you repeat a request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GithubError {
    #[error("gh is not on PATH. Install it from https://cli.github.com, then run `gh auth login`")]
    Missing,
    #[error("gh is not logged in to {host}. Run `gh auth login --hostname {host}`")]
    LoggedOut { host: String },
    /// No answer, part of one, or a fault of the server.
    #[error("cannot reach {host}: {cause}")]
    Offline { host: String, cause: String },
    #[error("GitHub's rate limit is used up until {}", clock(*until))]
    RateLimited { until: Timestamp },
    /// GitHub understood and said no, so asking again will not help.
    #[error("GitHub refused: {0}")]
    Refused(String),
    /// Only a request for less can succeed.
    #[error("GitHub refused: {0}")]
    TooLarge(String),
}

impl GithubError {
    /// Whether the error is temporary, so that the same request can succeed later.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Refused(_) | Self::TooLarge(_))
    }

    /// How long until a rate limit ends. `None` for any other error.
    pub fn time_left(&self) -> Option<Duration> {
        let Self::RateLimited { until } = self else { return None };
        Some(until.duration_since(Timestamp::now()).try_into().unwrap_or_default())
    }
}

fn clock(time: Timestamp) -> String {
    TimeZone::system().to_datetime(time).strftime("%H:%M").to_string()
}
