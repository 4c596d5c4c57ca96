//! The limits that a thread's git commands share, so that no caller has to pass them down.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::time::Duration;

use super::Cancel;

thread_local! {
    static CURRENT: RefCell<Scope> = RefCell::default();
}

#[derive(Clone, Default)]
pub struct Scope {
    pub cancel: Option<Cancel>,
    pub timeout: Option<Duration>,
}

/// Brings back the thread's earlier scope when it is dropped.
#[must_use]
pub struct Entered(Scope, PhantomData<*const ()>);

impl Scope {
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    pub fn enter(self) -> Entered {
        Entered(CURRENT.replace(self), PhantomData)
    }

    /// Enters the current scope with another way to cancel it.
    pub fn cancelled_by(cancel: &Cancel) -> Entered {
        Self { cancel: Some(cancel.clone()), ..Self::current() }.enter()
    }

    /// For a step that must not be cut half-way. The time-out still holds.
    pub fn uncancelled() -> Entered {
        Self { cancel: None, ..Self::current() }.enter()
    }

    /// Enters the current scope with a time-out of at most `limit`.
    pub fn within(limit: Duration) -> Entered {
        let current = Self::current();
        Self { timeout: Some(current.timeout.map_or(limit, |it| it.min(limit))), ..current }.enter()
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(std::mem::take(&mut self.0));
    }
}
