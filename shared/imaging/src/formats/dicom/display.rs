//! Converts stored values to display intensities.
//!
//! The greyscale pipeline (PS3.3 C.11) is the modality transform, the value-of-interest (VOI) transform, and then
//! an optional inversion. For example, stored value 100 with slope 2 and intercept -100 has modality value 100,
//! which a linear window of centre 200.5 and width 401 maps to 0.25, and MONOCHROME1 inverts to 0.75.

use dicom_core::Tag;
use dicom_dictionary_std::tags;

use super::data_set::DataSet;
use super::frame::Frame;
use crate::error::Error;

type ValueTransform = Box<dyn Fn(f64) -> f64>;

struct LookupTable {
    /// The input value that maps to `entries[0]`.
    first_input: f64,
    entries: Vec<u16>,
}

/// Applies the greyscale pipeline to a one-channel `frame`. White is 65,535.
pub(super) fn render_greyscale(data_set: &DataSet, frame: Frame) -> Result<Vec<u16>, Error> {
    let Frame { mut samples, bits_stored, .. } = frame;
    let is_signed = data_set.get_u16(tags::PIXEL_REPRESENTATION) == Some(1);
    let mask = u16::MAX >> (16 - bits_stored);
    // Flipping the sign bit converts two's complement to offset binary, which sorts as unsigned.
    let sign_bit = u16::from(is_signed) << (bits_stored - 1);
    samples.iter_mut().for_each(|sample| *sample = *sample & mask ^ sign_bit);
    let (min_sample, max_sample) =
        samples.iter().fold((mask, 0), |(min, max), &sample| (sample.min(min), sample.max(max)));

    // The transforms are evaluated once for each value in the range, and not once for each pixel.
    let modality_transform = read_modality_transform(data_set, is_signed)?;
    let modality_values: Vec<_> = (min_sample..=max_sample)
        .map(|sample| modality_transform(f64::from(sample) - f64::from(sign_bit)))
        .collect();
    let (min_value, max_value) = modality_values
        .iter()
        .fold((f64::MAX, f64::MIN), |(min, max), value| (value.min(min), value.max(max)));
    let voi_transform = read_voi_transform(data_set, is_signed || min_value < 0.0)?
        .unwrap_or(Box::new(move |value| (value - min_value) / (max_value - min_value)));
    // MONOCHROME1 files often declare INVERSE as well. Both describe the same single inversion.
    let is_inverted = data_set.get_text(tags::PHOTOMETRIC_INTERPRETATION) == "MONOCHROME1"
        || data_set.get_text(tags::PRESENTATION_LUT_SHAPE) == "INVERSE";
    let to_intensity = |value| {
        // The cast saturates, which clamps values outside the window.
        let intensity = (voi_transform(value) * f64::from(u16::MAX) + 0.5) as u16;
        if is_inverted { u16::MAX - intensity } else { intensity }
    };
    let intensities: Vec<_> = modality_values.into_iter().map(to_intensity).collect();
    samples.iter_mut().for_each(|sample| *sample = intensities[usize::from(*sample - min_sample)]);
    Ok(samples)
}

/// Converts a three-channel `frame` to interleaved 8-bit RGB. YCbCr is full-range Rec. 601.
pub(super) fn convert_to_rgb(frame: &Frame) -> Vec<u8> {
    let convert_pixel = |pixel: &[u16; 3]| {
        if !frame.is_ycbcr {
            return pixel.map(|sample| sample as u8);
        }
        let luma = f32::from(pixel[0]);
        let cb = f32::from(pixel[1]) - 128.0;
        let cr = f32::from(pixel[2]) - 128.0;
        [luma + 1.402 * cr, luma - 0.344_136 * cb - 0.714_136 * cr, luma + 1.772 * cb]
            .map(|value| (value + 0.5) as u8)
    };
    frame.samples.as_chunks().0.iter().flat_map(convert_pixel).collect()
}

/// Returns the Modality LUT, or else the rescale by slope and intercept.
fn read_modality_transform(data_set: &DataSet, is_signed: bool) -> Result<ValueTransform, Error> {
    if let Some(table) = read_lookup_table(data_set, tags::MODALITY_LUT_SEQUENCE, is_signed)? {
        return Ok(table.into_transform(1.0));
    }
    let slope = data_set.get_number(tags::RESCALE_SLOPE)?.filter(|&slope| slope != 0.0).unwrap_or(1.0);
    let intercept = data_set.get_number(tags::RESCALE_INTERCEPT)?.unwrap_or(0.0);
    Ok(Box::new(move |value| value * slope + intercept))
}

/// Returns the first VOI LUT, or else the first window. Its output is 0 for black and 1 for white, unclamped.
fn read_voi_transform(data_set: &DataSet, is_signed: bool) -> Result<Option<ValueTransform>, Error> {
    if let Some(table) = read_lookup_table(data_set, tags::VOILUT_SEQUENCE, is_signed)? {
        // The descriptor's bit depth is often wrong, so the largest entry is taken as white.
        let max_entry = table.entries.iter().fold(1, |max, &entry| entry.max(max));
        return Ok(Some(table.into_transform(max_entry.into())));
    }
    let centre = data_set.get_number(tags::WINDOW_CENTER)?;
    let width = data_set.get_number(tags::WINDOW_WIDTH)?;
    let Some((centre, width)) = centre.zip(width) else { return Ok(None) };
    Ok(match data_set.get_text(tags::VOILUT_FUNCTION) {
        _ if width <= 0.0 => None,
        "SIGMOID" => Some(Box::new(move |value| 1.0 / (1.0 + (-4.0 * (value - centre) / width).exp()))),
        "LINEAR_EXACT" => Some(Box::new(move |value| (value - centre) / width + 0.5)),
        _ if width <= 1.0 => None,
        _ => Some(Box::new(move |value| (value - (centre - 0.5)) / (width - 1.0) + 0.5)),
    })
}

/// Reads the first table in `sequence`. `is_signed` says whether the table's input is signed.
fn read_lookup_table(
    data_set: &DataSet,
    sequence: Tag,
    is_signed: bool,
) -> Result<Option<LookupTable>, Error> {
    let descriptor: Vec<_> =
        data_set.decode_u16s(data_set.get_bytes(Some(sequence), tags::LUT_DESCRIPTOR)).take(3).collect();
    let [declared_count, first_input, _bit_depth] = descriptor[..] else { return Ok(None) };
    // A declared count of 0 means 65,536.
    let entry_count = usize::from(declared_count.wrapping_sub(1)) + 1;
    let data = data_set.get_bytes(Some(sequence), tags::LUT_DATA);
    let entries = match data.len() {
        length if length >= 2 * entry_count => data_set.decode_u16s(data).take(entry_count).collect(),
        length if length == entry_count.next_multiple_of(2) => {
            data[..entry_count].iter().map(|&byte| byte.into()).collect()
        }
        length => {
            let reason = format!("its look-up table has {length} bytes for {entry_count} entries");
            return Err(Error::corrupt(reason));
        }
    };
    let first_input = if is_signed { first_input.cast_signed().into() } else { first_input.into() };
    Ok(Some(LookupTable { first_input, entries }))
}

impl LookupTable {
    /// Maps a value to its entry over `divisor`. A value outside the table gets the first or the last entry.
    fn into_transform(self, divisor: f64) -> ValueTransform {
        Box::new(move |value| {
            let index = ((value - self.first_input + 0.5) as usize).min(self.entries.len() - 1);
            f64::from(self.entries[index]) / divisor
        })
    }
}
