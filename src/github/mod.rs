//! GitHub, reached only through the user's `gh`, so that spinney holds no token.

mod gh;
pub mod issue;
mod parts;
pub mod pull;
mod repository;
mod trouble;

pub use gh::Gh;
pub use repository::Repository;
pub use trouble::Trouble;
