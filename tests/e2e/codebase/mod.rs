//! Checks of the source and the manual as a whole.

mod fuzz;
mod layers;
mod manual;
mod schema;
