//! Rotation, intensity inversion and cropping.

use serde::{Deserialize, Serialize};

/// A rotation by a multiple of 90 degrees, with an optional intensity inversion.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orientation {
    /// The number of clockwise 90-degree rotations, modulo 4.
    pub quarter_turns: u8,
    /// Whether each intensity `x` becomes `1 - x`.
    pub invert: bool,
}

/// The user's adjustment of an image: an orientation, then a crop.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageTransform {
    /// Applied first.
    pub orientation: Orientation,
    /// The fraction that is removed from each side of the rotated image, clockwise: top, right, bottom, left.
    pub crop: [f32; 4],
}

impl Orientation {
    /// All eight orientations, starting with the identity.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..8).map(|index| Self { quarter_turns: index % 4, invert: index >= 4 })
    }

    /// Rotates and inverts a row-major `plane` of `width` columns, with intensities in [0, 1].
    ///
    /// One quarter turn takes `[a b c / d e f]` to `[d a / e b / f c]`.
    pub fn apply(self, plane: &[f32], mut width: usize) -> Vec<f32> {
        let mut plane: Vec<_> =
            plane.iter().map(|&intensity| if self.invert { 1.0 - intensity } else { intensity }).collect();
        for _ in 0..self.quarter_turns % 4 {
            let height = plane.len() / width;
            let get_rotated_pixel = |index| plane[(height - 1 - index % height) * width + index / height];
            plane = (0..plane.len()).map(get_rotated_pixel).collect();
            width = height;
        }
        plane
    }

    /// Describes, in a patient's words, an image whose correction is `self`.
    pub fn describe_misorientation(self) -> &'static str {
        match (self.quarter_turns % 4, self.invert) {
            (0, _) => "like a negative, with black bones",
            (2, false) => "upside down",
            (2, true) => "upside down, and like a negative",
            (1, false) => "turned on its side, head to the left",
            (_, false) => "turned on its side, head to the right",
            (_, true) => "turned on its side, and like a negative",
        }
    }

    pub(crate) fn swaps_axes(self) -> bool {
        !self.quarter_turns.is_multiple_of(2)
    }
}

impl ImageTransform {
    /// Composes `self` with `next`. The crop rotates with the image, so it selects the same pixels.
    pub fn then(mut self, next: Orientation) -> Self {
        self.crop.rotate_right(usize::from(next.quarter_turns % 4));
        self.orientation.quarter_turns = self.orientation.quarter_turns.wrapping_add(next.quarter_turns) % 4;
        self.orientation.invert ^= next.invert;
        self
    }
}
