//! Each `fuzz_*` function passes arbitrary bytes to one family of parsers, and uses what they accept. None may panic.

mod files;
mod input_spec;
mod messages;

pub use files::{fuzz_data, fuzz_image, fuzz_model, fuzz_onnx};
pub use messages::{fuzz_message, generate_seed_messages};
