//! Reads an agent's transcript: what the conversation has used, and a copy of it for later.

use std::path::PathBuf;
use std::time::Duration;

use crate::agent::{transcript, usage};
use crate::daemon::bus::{Bus, Message};
use crate::daemon::core::Core;
use crate::session::event::{AgentEvent, Event};

/// An agent that runs writes its transcript a moment after it acts.
const WRITE_DELAY: Duration = Duration::from_millis(300);

/// The session is answered even if the file cannot be read, since it does not close before that.
pub fn read(core: &Core, bus: &Bus, id: u64, conversation: String, file: PathBuf) {
    let is_running = core.open_session(id).is_some_and(|it| it.agent().has_process());
    let (dir, copied) = (core.project.session_dir(id), conversation.clone());
    let read = move || {
        if is_running {
            std::thread::sleep(WRITE_DELAY);
        }
        let usage = usage::read(&file)?;
        if let Err(error) = transcript::copy::update(&dir, &copied, &file) {
            tracing::warn!("cannot keep a copy of the conversation: {error:#}");
        }
        Ok(usage)
    };
    bus.spawn(read, move |usage| {
        let usage = usage.unwrap_or_default();
        Message::Session(id, Event::Agent(AgentEvent::Used { conversation, usage }))
    });
}
