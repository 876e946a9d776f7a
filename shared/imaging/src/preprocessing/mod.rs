//! From a decoded image to a model's input: cropping, border trimming, resizing, rotation and normalisation.

pub(crate) mod normalise;
mod trim;
pub(crate) mod view;
