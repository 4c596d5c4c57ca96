//! GitHub, reached only through the user's `gh`, so that spinney holds no token.

mod gh;
pub mod issue;
mod parts;
pub mod pull;
mod repository;
mod trouble;

pub use crate::session::repository::Repository;
pub use gh::Gh;
pub use trouble::Trouble;
