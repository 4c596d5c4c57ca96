//! Everything that can block runs on a thread of its own and wakes the event loop when it is done.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Error, Result};
use crossterm::event::Event;

use super::first_run;
use super::model::Model;
use crate::known::{self, Known};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Ask, SetPaneSize, Watch};
use crate::protocol::host::PaneSize;
use crate::protocol::overview::Overview;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

pub enum Message {
    Input(Event),
    Overview(Box<Overview>),
    DaemonLost(Option<String>),
    /// A [`Task`] or the pane has something new.
    Wake,
    Apply(Box<dyn FnOnce(&mut Model) + Send>),
    Open(Known),
    Exit(Exit),
}

/// A message, with the index of the repository that it is from.
pub type RepositoryMessage = (usize, Message);

pub enum Exit {
    Quit,
    ShutDown(String),
    Failed(Error),
}

#[derive(Clone)]
pub struct Jobs {
    pub project: Project,
    /// The repository's position in the list of open repositories.
    pub repo_index: usize,
    messages: Sender<RepositoryMessage>,
    in_order: Sender<Box<dyn FnOnce() + Send>>,
}

/// Receives the results of work that runs on another thread.
pub struct Task<T>(Receiver<T>);

impl<T> Task<T> {
    /// The newest value that has arrived since the last call.
    pub fn take(&self) -> Option<T> {
        self.0.try_iter().last()
    }
}

impl Jobs {
    pub fn new(project: Project, repo_index: usize, messages: Sender<RepositoryMessage>) -> Self {
        let (in_order, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        thread::spawn(move || queue.into_iter().for_each(|work| work()));
        Self { project, repo_index, messages, in_order }
    }

    /// Jobs for another repository, which report to the same event loop.
    pub fn for_repository(&self, project: Project, repo_index: usize) -> Self {
        Self::new(project, repo_index, self.messages.clone())
    }

    /// Sends a message to the event loop. False once the UI has closed.
    pub fn post(&self, message: Message) -> bool {
        self.messages.send((self.repo_index, message)).is_ok()
    }

    /// Runs `work`, which hands over any number of values and is told whether they are still wanted.
    pub fn stream<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &dyn Fn(T) -> bool) + Send + 'static,
    ) -> Task<T> {
        let (jobs, (values, task)) = (self.clone(), mpsc::channel());
        thread::spawn(move || {
            work(&jobs, &|value| values.send(value).is_ok() && jobs.post(Message::Wake));
        });
        Task(task)
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Task<T> {
        self.stream(|jobs, deliver| _ = deliver(work(jobs)))
    }

    /// Runs `work`, whose outcome changes the model whichever layers are open by then.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Project) -> T + Send + 'static,
        then: impl FnOnce(&mut Model, T) + Send + 'static,
    ) {
        let jobs = self.clone();
        thread::spawn(move || {
            let outcome = work(&jobs.project);
            jobs.post(Message::Apply(Box::new(|model| then(model, outcome))));
        });
    }

    pub fn ask<A: Ask<Reply: Send + 'static> + Send + 'static>(
        &self,
        request: A,
        then: impl FnOnce(&mut Model, Result<A::Reply>) + Send + 'static,
    ) {
        self.run(|project| client::ask(project, request), then);
    }

    /// [`Self::ask`] for requests that must not overtake each other.
    pub fn ask_in_order<A: Ask<Reply: Send + 'static> + Send + 'static>(
        &self,
        request: A,
        then: impl FnOnce(&mut Model, Result<A::Reply>) + Send + 'static,
    ) {
        let jobs = self.clone();
        _ = self.in_order.send(Box::new(move || {
            let answer = client::ask(&jobs.project, request);
            jobs.post(Message::Apply(Box::new(|model| then(model, answer))));
        }));
    }

    /// Tells the daemon each size in turn, skipping those that a newer one has overtaken.
    pub fn pane_sizes(&self) -> Sender<PaneSize> {
        let (project, (sender, sizes)) = (self.project.clone(), mpsc::channel());
        thread::spawn(move || {
            while let Ok(size) = sizes.recv() {
                // A daemon that misses a size is sent the current one when the UI reconnects.
                _ = client::ask(&project, SetPaneSize(sizes.try_iter().last().unwrap_or(size)));
            }
        });
        sender
    }

    pub fn find_repositories(&self) {
        let jobs = self.clone();
        thread::spawn(move || jobs.post(Message::Open(known::list(&jobs.project.home))));
    }

    pub fn watch_daemon(&self) {
        let jobs = self.clone();
        thread::spawn(move || jobs.post(Message::Exit(jobs.follow_overviews())));
    }

    /// A repository with no sessions shows the status on its first screen, so that waits for it.
    fn load_setup_status(&self, first: &Overview) {
        if first.sessions.is_empty() {
            first_run::load_status(self);
        } else {
            self.spawn(first_run::load_status);
        }
    }

    fn follow_overviews(&self) -> Exit {
        let (mut was_up, mut pause) = (false, FIRST_RETRY);
        loop {
            let mut reason = None;
            match client::open(&self.project, Watch) {
                Ok(overviews) => {
                    for answer in overviews {
                        if let (false, Ok(first)) = (was_up, &answer) {
                            self.load_setup_status(first);
                        }
                        match answer
                            .map(|overview| self.post(Message::Overview(Box::new(overview))))
                        {
                            Ok(true) => (was_up, pause) = (true, FIRST_RETRY),
                            Ok(false) => return Exit::Quit,
                            Err(error) if was_up => return Exit::ShutDown(format!("{error:#}")),
                            Err(error) => return Exit::Failed(error),
                        }
                    }
                }
                Err(error) if was_up => reason = Some(format!("{error:#}")),
                Err(error) => return Exit::Failed(error),
            }
            self.post(Message::DaemonLost(reason));
            thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_RETRY);
            if !self.post(Message::Wake) {
                return Exit::Quit;
            }
        }
    }
}
