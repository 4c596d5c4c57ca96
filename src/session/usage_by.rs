//! What a session has used, by who used it.

use serde::{Deserialize, Serialize};

use super::view::Usage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageBy {
    /// Over all of its conversations.
    pub agent: Option<Usage>,
    /// Over all of their runs.
    pub reviewers: Option<Usage>,
}

impl UsageBy {
    pub fn total(self) -> Option<Usage> {
        Usage::sum([self.agent, self.reviewers])
    }

    /// Without the agent's, the cost in the total says little.
    pub fn has_agents_cost(self) -> bool {
        self.agent.is_some_and(|usage| usage.cost_usd.is_some())
    }
}
