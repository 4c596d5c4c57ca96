//! Commands that agents and their hooks run. They need neither the daemon nor a socket.

use anyhow::Result;

use crate::agent::{hook, inbox};
use crate::session::event::Said;

#[derive(clap::Args)]
pub struct Report {
    kind: Kind,
    /// The summary or the question
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    text: Vec<String>,
}

#[derive(Clone, clap::ValueEnum)]
enum Kind {
    /// The work is ready to be checked
    Done,
    /// The developer has to answer something first
    Blocked,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let text = inbox::fitted(&self.text.join(" "));
        inbox::post(&match self.kind {
            Kind::Done => Said::Done { summary: text },
            Kind::Blocked => Said::Blocked { question: text },
        })
    }
}

pub fn hook() -> Result<()> {
    let payload = hook::Payload::read(std::io::stdin().lock())?;
    if let Some(refusal) = payload.refusal()? {
        return super::output::json(&refusal);
    }
    hook::parse(payload)?.map_or(Ok(()), |said| inbox::post(&said))
}
