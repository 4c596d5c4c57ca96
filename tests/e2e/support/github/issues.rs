//! The fake's issues.

use super::{Call, Reply, State};

#[derive(Default)]
pub struct Issues {}

pub fn answer(_: &mut State, _: &Call) -> Option<Reply> {
    None
}
