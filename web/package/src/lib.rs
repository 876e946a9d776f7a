//! The worker's commands and events. The secret key and all arithmetic stay in the worker; `js/` starts it, relays
//! its HTTP requests, and wraps its commands in the public API.

mod commands;
mod worker_message;

pub use commands::{Command, Event, ImageEntry, ImageOptions, Preview};
pub use worker_message::WorkerMessage;
