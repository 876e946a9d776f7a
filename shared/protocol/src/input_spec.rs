//! The preprocessing that turns an image into a model's input.

use serde::{Deserialize, Serialize};

use crate::error::ensure_metadata;
use crate::{Backbone, BackboneKind, Error};

/// The maximum height and width of a model's input, in pixels.
pub const MAX_INPUT_SIDE: usize = 224;

/// The size and form that an image is brought to. Its aspect ratio is not kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct InputSpec {
    pub height: usize,
    pub width: usize,
    pub colour: Colour,
    pub normalisation: Normalisation,
    /// Whether even borders are cut off first.
    #[serde(rename = "trim")]
    pub trim_borders: bool,
    /// What a client runs the image through, if the model takes features and not pixels.
    pub backbone: Option<Backbone>,
}

/// The input's channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Colour {
    Grey,
    Rgb,
}

/// What is done to intensities that run from 0 to 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Normalisation {
    /// Each image is brought to mean 0 and deviation 1.
    Standardise,
    /// `(x - mean) / deviation`, with one pair for each channel.
    #[allow(missing_docs)]
    Fixed {
        mean: Vec<f32>,
        #[serde(rename = "deviation")]
        std_dev: Vec<f32>,
    },
}

impl Colour {
    /// The number of channels.
    pub fn get_channel_count(self) -> usize {
        match self {
            Self::Grey => 1,
            Self::Rgb => 3,
        }
    }
}

impl InputSpec {
    /// The number of values in a preprocessed image, whose layout is CHW: channels, then rows, then columns.
    pub fn get_pixel_value_count(&self) -> usize {
        self.colour.get_channel_count() * self.height * self.width
    }

    /// The number of values that are encrypted: the backbone's features if there is one, or else the pixel values.
    pub fn get_input_length(&self) -> usize {
        self.backbone.map_or(self.get_pixel_value_count(), |backbone| backbone.kind.get_feature_count())
    }

    /// Checks the dimensions, and that no image can normalise to a value too large to encode.
    pub fn validate(&self) -> Result<(), Error> {
        let Self { height, width, .. } = *self;
        let side_range = 1..=MAX_INPUT_SIDE;
        ensure_metadata!(
            side_range.contains(&height) && side_range.contains(&width),
            "the input is {height}x{width}, and each side must be from 1 to {MAX_INPUT_SIDE}"
        );
        let is_backbone_input =
            self.colour == Colour::Rgb && height == width && width >= BackboneKind::MIN_INPUT_SIDE;
        ensure_metadata!(
            self.backbone.is_none() || is_backbone_input,
            "a backbone takes a square colour image of side 32 or more"
        );
        let Normalisation::Fixed { mean, std_dev } = &self.normalisation else { return Ok(()) };
        let channel_count = self.colour.get_channel_count();
        ensure_metadata!(
            mean.len() == channel_count && std_dev.len() == channel_count,
            "the input has {channel_count} channel(s), and needs a mean and a deviation for each"
        );
        ensure_metadata!(
            mean.iter().all(|value| value.abs() <= 10.0)
                && std_dev.iter().all(|value| (1e-3..=1e3).contains(value)),
            "intensities run from 0 to 1, so a mean must be within 10 and a deviation from 0.001 to 1000"
        );
        Ok(())
    }
}
