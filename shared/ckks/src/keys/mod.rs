//! The secret key, the public key and switching keys.

mod public;
mod secret;
mod switching;

pub use public::PublicKey;
pub use secret::SecretKey;
pub use switching::{SeededKey, SwitchingKey};
