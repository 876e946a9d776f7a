//! Intensity normalisation.

use veilray_protocol::Normalisation;

use crate::error::Error;

/// A quarter of an 8-bit quantisation step. Standardising a smaller deviation would only amplify rounding error.
const MIN_STD_DEV: f64 = 0.25 / 255.0;

/// Maps planes of intensities in [0, 1] to `(intensity - mean) / std_dev`.
///
/// Returns [`Error::BlankImage`] if `normalisation` is per-image standardisation and `pixels` are uniform.
pub fn normalise_pixels(mut pixels: Vec<f32>, normalisation: &Normalisation) -> Result<Vec<f32>, Error> {
    let pixel_count = pixels.len();
    match normalisation {
        Normalisation::Standardise => {
            let mean = pixels.iter().map(|&pixel| f64::from(pixel)).sum::<f64>() / pixel_count as f64;
            let sum_of_squares: f64 = pixels.iter().map(|&pixel| (f64::from(pixel) - mean).powi(2)).sum();
            let std_dev = (sum_of_squares / pixel_count as f64).sqrt();
            if std_dev < MIN_STD_DEV {
                return Err(Error::BlankImage);
            }
            shift_and_scale(&mut pixels, mean as f32, std_dev as f32);
        }
        Normalisation::Fixed { mean, std_dev } => {
            for (channel, plane) in pixels.chunks_exact_mut(pixel_count / mean.len()).enumerate() {
                shift_and_scale(plane, mean[channel], std_dev[channel]);
            }
        }
    }
    Ok(pixels)
}

fn shift_and_scale(pixels: &mut [f32], mean: f32, std_dev: f32) {
    pixels.iter_mut().for_each(|pixel| *pixel = (*pixel - mean) / std_dev);
}
