//! Turns a stored query back into the model's input, as a file.

use std::io::Cursor;

use image::{ExtendedColorType, ImageFormat};
use veilray_client::Keys;
use veilray_protocol::{Colour, InputSpec, Normalisation};

use crate::error::Error;

/// Bounds the mean absolute value of a standardised image, which is at most 1, with room for repeated pixels.
const MAX_STANDARDISED_MAGNITUDE: f64 = 16.0;
/// The same for a backbone's features.
const MAX_FEATURE_MAGNITUDE: f64 = 64.0;

/// A file's contents, and the extension that its name should have.
pub(super) struct ExportedInput {
    pub bytes: Vec<u8>,
    pub extension: &'static str,
}

/// The input in `query` as a PNG or, where it is a backbone's features and no image, as a JSON array.
///
/// Both are rounded far more coarsely than the encryption noise.
pub(super) fn export_input(keys: &Keys, query: &[u8]) -> Result<ExportedInput, Error> {
    let spec = &keys.manifest().metadata().input;
    if spec.backbone.is_some() {
        let features = keys.decrypt_query(query, MAX_FEATURE_MAGNITUDE)?;
        let round = |value: f32| (f64::from(value) * 50.0).round() / 50.0 + 0.0;
        let rounded: Vec<Option<f64>> = features.into_iter().map(|feature| feature.map(round)).collect();
        return Ok(ExportedInput {
            bytes: serde_json::to_vec(&rounded).expect("numbers are plain data"),
            extension: "json",
        });
    }
    let intensities = decrypt_intensities(keys, query, spec)?;
    let plane_size = spec.width * spec.height;
    let channel_count = spec.colour.get_channel_count();
    let get_sample = |index: usize| {
        let intensity = intensities[index % channel_count * plane_size + index / channel_count];
        (intensity.unwrap_or(0.0) * 255.0).round() as u8
    };
    let samples: Vec<u8> = (0..intensities.len()).map(get_sample).collect();
    let colour = if spec.colour == Colour::Rgb { ExtendedColorType::Rgb8 } else { ExtendedColorType::L8 };
    let mut png = Cursor::new(Vec::new());
    image::write_buffer_with_format(
        &mut png,
        &samples,
        spec.width as u32,
        spec.height as u32,
        colour,
        ImageFormat::Png,
    )
    .expect("the buffer has the size of the image");
    Ok(ExportedInput { bytes: png.into_inner(), extension: "png" })
}

/// Undoes the normalisation, to intensities from 0 to 1. Standardisation keeps no brightness or contrast, so such an
/// image is stretched to the full range.
fn decrypt_intensities(keys: &Keys, query: &[u8], spec: &InputSpec) -> Result<Vec<Option<f32>>, Error> {
    let Normalisation::Fixed { mean, std_dev } = &spec.normalisation else {
        let values = keys.decrypt_query(query, MAX_STANDARDISED_MAGNITUDE)?;
        let min = values.iter().flatten().copied().fold(f32::MAX, f32::min);
        let max = values.iter().flatten().copied().fold(f32::MIN, f32::max);
        return Ok(values.iter().map(|value| value.map(|value| (value - min) / (max - min))).collect());
    };
    let magnitudes = mean.iter().zip(std_dev).map(|(mean, std_dev)| (1.0 + mean.abs()) / std_dev);
    let values = keys.decrypt_query(query, magnitudes.fold(0.0, f32::max).into())?;
    let restore = |(index, value): (usize, &Option<f32>)| {
        let channel = index / (spec.width * spec.height);
        value.map(|value| value * std_dev[channel] + mean[channel])
    };
    Ok(values.iter().enumerate().map(restore).collect())
}
