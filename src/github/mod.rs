//! GitHub, reached only through the user's `gh`, so that spinney holds no token.

mod error;
mod gh;
pub mod issue;
mod parts;
pub mod pull;
mod repository;

pub use crate::session::repository::Repository;
pub use error::GithubError;
pub use gh::Gh;
