//! Helpers for tests that run the real binary.
#![allow(dead_code, unused_imports, reason = "each test crate uses a subset of the helpers")]

mod command;
mod data;
pub mod images;
pub mod relay;
mod server;
pub mod synthetic;
mod temp_directory;

pub use command::*;
pub use data::*;
pub use server::*;
pub use temp_directory::TempDirectory;
