//! The model input that the targets preprocess images to.

use veilray_protocol::{Colour, InputSpec, Normalisation};

pub(crate) const INPUT_SPEC: InputSpec = InputSpec {
    height: 8,
    width: 8,
    colour: Colour::Grey,
    normalisation: Normalisation::Standardise,
    trim_borders: true,
    backbone: None,
};
