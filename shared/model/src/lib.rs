//! Networks, their plaintext forward pass, and the model file. This crate does no I/O.
//!
//! ```
//! use veilray_model::{Layer, Network, Op, Shape};
//!
//! let mut network = Network::new(Shape::flat(2));
//! let sum = network.push(Layer::new("dense", &[0], Op::Dense).with_weights(vec![1.0, 2.0], vec![0.5]))?;
//! network.push(Layer::new("square", &[sum], Op::Polynomial { coefficients: vec![0.0, 0.0, 1.0] }))?;
//!
//! // (1 * 3 + 2 * -1 + 0.5)^2
//! assert_eq!(network.forward(&[3.0, -1.0]), [2.25]);
//! # Ok::<(), veilray_model::ModelError>(())
//! ```

mod error;
mod limits;
mod model;
mod model_file;
mod network;

pub use error::ModelError;
pub use limits::{MAX_DEGREE, MAX_ELEMENT_COUNT, MAX_LAYER_COUNT, MODEL_FORMAT_VERSION};
pub use model::{EpochLosses, Model, ValidatedRanges, ValidationSplit};
pub use network::{
    Activation, Layer, LayerShapes, Network, Op, Shape, WindowAxis, evaluate_polynomial, trim_leading_zeros,
};
