//! Imports an ONNX network as a model, and checks that it evaluates correctly on ciphertexts.
//!
//! [`parse_network`] converts the graph to layers. [`import_model`] also approximates activations by polynomials,
//! calibrates the scales and compiles the model.

mod approximation;
mod arithmetic;
mod builder;
mod constant_folding;
mod element_type;
mod error;
mod import;
mod operators;
mod parse_error;
mod parser;
mod polynomial_fit;
mod proto;
mod schema;
mod tensor;
mod value;

pub use approximation::{ApproximatedLayer, ApproximationMethod, ApproximationOptions, ApproximationReport};
pub use error::Error;
pub use import::{ImportOptions, ImportedModel, import_model};
pub use parse_error::ParseError;
pub use parser::{InputSize, parse_network};
