//! The digest: its dialog, and the offer of it after an absence.

mod dialog;
mod offer;

pub use dialog::DigestDialog;
pub use offer::DigestOffer;
