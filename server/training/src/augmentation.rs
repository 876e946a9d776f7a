//! Data augmentation: a random affine warp, gamma correction, and simulated photographs of a screen.

use std::f32::consts::TAU;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};
use veilray_imaging::{Image, ImageTransform, normalise_pixels};
use veilray_protocol::InputSpec;

/// The `[augmentation]` table. Each parameter is drawn uniformly from `±max`. Everything is off by default.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AugmentationConfig {
    #[serde(rename = "rotation")]
    pub max_rotation_degrees: f32,
    /// Scales both axes by the same factor.
    #[serde(rename = "zoom")]
    pub max_log_zoom: f32,
    /// Scales each axis independently.
    #[serde(rename = "stretch")]
    pub max_log_stretch: f32,
    #[serde(rename = "gamma")]
    pub max_log_gamma: f32,
    /// A fraction of the image's side.
    #[serde(rename = "shift")]
    pub max_shift_fraction: f32,
    /// Flips the image with probability 0.5.
    #[serde(rename = "flip")]
    pub horizontal_flip: bool,
    /// The probability of no augmentation. Every warp blurs the image, and a network can come to depend on the blur.
    #[serde(rename = "unchanged")]
    pub identity_probability: f32,
    /// The probability of simulating a photograph of a screen: a black background, glare and moire.
    #[serde(rename = "photograph")]
    pub screen_photo_probability: f32,
    /// The largest weight of the second example in mixup.
    #[serde(rename = "blend")]
    pub mixup_max_weight: f32,
    /// Warps at this multiple of the input's resolution and then averages, so that a small input keeps its detail.
    #[serde(rename = "oversampling")]
    pub oversampling_factor: Option<usize>,
}

impl AugmentationConfig {
    pub fn get_oversampling_factor(&self) -> usize {
        self.oversampling_factor.unwrap_or(1)
    }

    /// Returns the 8-bit planes, at the oversampled resolution, that [`Self::augment_pixels`] takes.
    pub fn resize_source_image(&self, image: &Image, spec: &InputSpec) -> Vec<u8> {
        let factor = self.get_oversampling_factor();
        let view = image.view(ImageTransform::default()).trim_borders(spec);
        let pixels = view.resize(spec.height * factor, spec.width * factor);
        pixels.into_iter().map(|pixel| (pixel * 255.0).round() as u8).collect()
    }

    /// Returns a randomly augmented and normalised model input.
    pub fn augment_pixels(&self, source_pixels: &[u8], spec: &InputSpec, rng: &mut impl Rng) -> Vec<f32> {
        if self.identity_probability > 0.0 && rng.random_bool(self.identity_probability.into()) {
            let identity = Self { oversampling_factor: self.oversampling_factor, ..Self::default() };
            return identity.augment_pixels(source_pixels, spec, rng);
        }
        let side = spec.width;
        let factor = self.get_oversampling_factor();
        let source_side = side * factor;
        let flip_sign = if self.horizontal_flip && rng.random() { -1.0 } else { 1.0 };
        let is_screen_photo =
            self.screen_photo_probability > 0.0 && rng.random_bool(self.screen_photo_probability.into());
        let mut sample_symmetric = |limit: f32| rng.random_range(-limit..=limit);
        let (sin, cos) = sample_symmetric(self.max_rotation_degrees).to_radians().sin_cos();
        let log_zoom = sample_symmetric(self.max_log_zoom);
        let scale_x = flip_sign * (log_zoom + sample_symmetric(self.max_log_stretch)).exp();
        let scale_y = (log_zoom + sample_symmetric(self.max_log_stretch)).exp();
        let centre = (source_side - 1) as f32 / 2.0;
        let origin_x = centre + sample_symmetric(self.max_shift_fraction) * source_side as f32;
        let origin_y = centre + sample_symmetric(self.max_shift_fraction) * source_side as f32;
        let gamma = sample_symmetric(self.max_log_gamma).exp();
        // The table includes the division by the number of samples per output pixel.
        let intensity_table: [_; 256] =
            std::array::from_fn(|level| (level as f32 / 255.0).powf(gamma) / factor.pow(2) as f32);

        let source_range = 0.0..source_side as f32;
        let mut pixels = vec![0.0; spec.get_pixel_value_count()];
        let source_planes = source_pixels.chunks(source_side * source_side);
        for (source_plane, plane) in source_planes.zip(pixels.chunks_mut(side * side)) {
            for row in 0..source_side {
                let y = (row as f32 - centre) * scale_y;
                for (output_column, sum) in plane[row / factor * side..][..side].iter_mut().enumerate() {
                    for column in output_column * factor..(output_column + 1) * factor {
                        let x = (column as f32 - centre) * scale_x;
                        let source_x = origin_x + cos * x - sin * y;
                        let source_y = origin_y + sin * x + cos * y;
                        if !is_screen_photo
                            || (source_range.contains(&source_x) && source_range.contains(&source_y))
                        {
                            *sum += sample_bilinear(
                                source_plane,
                                source_side,
                                &intensity_table,
                                source_x,
                                source_y,
                            );
                        }
                    }
                }
            }
        }
        if is_screen_photo {
            add_glare_and_moire(&mut pixels, side, rng);
        }
        // Standardisation fails if the warp samples only a constant region.
        normalise_pixels(pixels, &spec.normalisation)
            .unwrap_or_else(|_| vec![0.0; spec.get_pixel_value_count()])
    }
}

/// One row's or one column's factors of the glare and the moire pattern.
struct AxisFactors {
    glare: f32,
    sin: f32,
    cos: f32,
}

/// Adds a Gaussian glare spot, and multiplies by a sinusoidal grating.
///
/// Both are separable in the row and the column, which saves a sine and an exponential per pixel.
fn add_glare_and_moire(pixels: &mut [f32], side: usize, rng: &mut impl Rng) {
    let glare_amplitude: f32 = rng.random_range(0.0..0.4);
    let glare_radius: f32 = rng.random_range(0.1..0.4);
    let moire_amplitude: f32 = rng.random_range(0.0..0.06);
    let mut sample_axis = || -> Vec<AxisFactors> {
        let glare_centre: f32 = rng.random();
        let cycles_per_pixel: f32 = rng.random_range(-0.4..0.4);
        let compute_factors = |index: usize| {
            let glare = (-((index as f32 / side as f32 - glare_centre) / glare_radius).powi(2)).exp();
            let (sin, cos) = (TAU * cycles_per_pixel * index as f32).sin_cos();
            AxisFactors { glare, sin, cos }
        };
        (0..side).map(compute_factors).collect()
    };
    let columns = sample_axis();
    let rows = sample_axis();
    for (row_pixels, row) in pixels.chunks_mut(side).zip(rows.iter().cycle()) {
        for (pixel, column) in row_pixels.iter_mut().zip(&columns) {
            let moire_gain = 1.0 + moire_amplitude * (column.sin * row.cos + column.cos * row.sin);
            *pixel = (*pixel * moire_gain + glare_amplitude * row.glare * column.glare).min(1.1);
        }
    }
}

/// Interpolates bilinearly at `(x, y)`, replicating the border.
fn sample_bilinear(plane: &[u8], side: usize, intensity_table: &[f32; 256], x: f32, y: f32) -> f32 {
    let last_index = side as i32 - 1;
    let x = x.clamp(0.0, last_index as f32);
    let y = y.clamp(0.0, last_index as f32);
    let left_column = x as i32;
    let top_row = y as i32;
    let interpolate_row = |row: i32| {
        let get_intensity =
            |column: i32| intensity_table[usize::from(plane[row as usize * side + column as usize])];
        let left = get_intensity(left_column);
        let right = get_intensity((left_column + 1).min(last_index));
        left + (right - left) * (x - left_column as f32)
    };
    let top = interpolate_row(top_row);
    let bottom = interpolate_row((top_row + 1).min(last_index));
    top + (bottom - top) * (y - top_row as f32)
}
