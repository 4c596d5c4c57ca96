//! Asks blocking work on another thread to stop.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Clone, Default)]
pub struct Cancel(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    cancelled: bool,
    actions: Vec<Box<dyn FnOnce() + Send>>,
}

impl Cancel {
    pub fn cancel(&self) {
        let mut state = self.state();
        state.cancelled = true;
        let actions = std::mem::take(&mut state.actions);
        drop(state);
        actions.into_iter().for_each(|action| action());
    }

    pub fn is_cancelled(&self) -> bool {
        self.state().cancelled
    }

    /// Runs `action` on cancellation, or now if that has happened. It must not block.
    pub fn on_cancel(&self, action: impl FnOnce() + Send + 'static) {
        let mut state = self.state();
        if state.cancelled {
            drop(state);
            action();
        } else {
            state.actions.push(Box::new(action));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
