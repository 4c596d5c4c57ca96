//! The command line: its output, its refusals and the commands that set a repository up.

mod command_line;
mod completions;
mod demo;
mod doctor;
mod everyday;
mod init;
mod limits;
mod refusals;
mod trust;
