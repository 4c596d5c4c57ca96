//! The wait after the remote or GitHub did not answer.

use std::time::Duration;

use jiff::Timestamp;

use crate::session::event::Rules;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub why: String,
    pub retry_at: Option<Duration>,
    tries: u32,
}

impl Outage {
    /// `until` is the time before which GitHub wants no request.
    pub fn after(
        earlier: Option<Self>,
        why: String,
        until: Option<Timestamp>,
        rules: &Rules,
    ) -> Self {
        let tries = earlier.map_or(0, |it| it.tries + 1);
        let backed_off = (FIRST_RETRY * (1 << tries.min(16))).min(LONGEST_RETRY);
        let asked = until.and_then(|it| it.duration_since(rules.now).try_into().ok());
        Self { why, retry_at: Some(rules.clock + backed_off.max(asked.unwrap_or_default())), tries }
    }
}
