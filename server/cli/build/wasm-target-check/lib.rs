//! An empty library, whose build script fails if the WebAssembly target is missing.
//!
//! Cargo starts first the crates with the most dependents, so the command line's own build script runs almost last.
//! `veilray-ckks` has more dependents than any other crate of the workspace, and so it depends on this one, behind a
//! feature that only the command line enables.
