//! Reads PixelData, native or encapsulated, as the Image Pixel module describes it (PS3.3 C.7.6.3).

use dicom_dictionary_std::{tags, uids};

use super::codecs;
use super::data_set::DataSet;
use super::frame::Frame;
use crate::error::Error;
use crate::formats::dimensions::check_dimensions;

/// Reads the only frame of `data_set`, which must have pixel data.
pub(super) fn read_frame(data_set: &DataSet, transfer_syntax: &str) -> Result<Frame, Error> {
    let mut frame = read_frame_attributes(data_set)?;
    if data_set.is_encapsulated {
        decompress_samples(&mut frame, data_set, transfer_syntax)?;
    } else {
        read_native_samples(&mut frame, data_set)?;
    }
    if frame.samples.len() == frame.expected_sample_count() {
        Ok(frame)
    } else {
        Err(frame.create_size_error())
    }
}

/// Returns a frame with no samples, if its size and pixel format are supported.
fn read_frame_attributes(data_set: &DataSet) -> Result<Frame, Error> {
    let width = data_set.get_u16(tags::COLUMNS).unwrap_or(0);
    let height = data_set.get_u16(tags::ROWS).unwrap_or(0);
    check_dimensions(width.into(), height.into())?;
    if let Some(frame_count @ 2.0..) = data_set.get_number(tags::NUMBER_OF_FRAMES)? {
        return Err(Error::MultipleImages { count: frame_count as usize });
    }
    let channel_count = data_set.get_u16(tags::SAMPLES_PER_PIXEL).unwrap_or(1);
    let interpretation = data_set.get_text(tags::PHOTOMETRIC_INTERPRETATION);
    let bits_allocated = data_set.get_u16(tags::BITS_ALLOCATED).unwrap_or(0);
    let bits_stored = data_set.get_u16(tags::BITS_STORED).unwrap_or(bits_allocated);
    let is_supported = match (interpretation, channel_count, bits_allocated) {
        ("MONOCHROME1" | "MONOCHROME2", 1, 8 | 16) | ("RGB" | "YBR_FULL", 3, 8) => true,
        ("YBR_FULL_422" | "YBR_ICT" | "YBR_RCT", 3, 8) => data_set.is_encapsulated,
        _ => false,
    };
    if !is_supported || !(1..=bits_allocated).contains(&bits_stored) {
        let description = format!("a DICOM image of {bits_allocated}-bit {interpretation:.20} pixels");
        return Err(Error::unsupported_image(&description));
    }
    Ok(Frame {
        width: width.into(),
        height: height.into(),
        channel_count: channel_count.into(),
        bytes_per_sample: usize::from(bits_allocated / 8),
        bits_stored: bits_stored.into(),
        is_ycbcr: interpretation == "YBR_FULL",
        samples: Vec::new(),
    })
}

fn read_native_samples(frame: &mut Frame, data_set: &DataSet) -> Result<(), Error> {
    let bytes = data_set.pixel_fragments[0];
    let sample_count = frame.expected_sample_count();
    // An excess of up to 1/32 may be padding. More indicates that the rows are longer than declared.
    let max_length = (sample_count + sample_count / 32) * frame.bytes_per_sample + 1;
    if !(sample_count * frame.bytes_per_sample..=max_length).contains(&bytes.len()) {
        return Err(frame.create_size_error());
    }
    frame.samples = match frame.bytes_per_sample {
        1 => bytes.iter().take(sample_count).map(|&byte| byte.into()).collect(),
        _ => data_set.decode_u16s(bytes).take(sample_count).collect(),
    };
    if frame.channel_count == 3 && data_set.get_u16(tags::PLANAR_CONFIGURATION) == Some(1) {
        let plane_length = sample_count / 3;
        frame.samples =
            (0..sample_count).map(|index| frame.samples[index % 3 * plane_length + index / 3]).collect();
    }
    // HighBit may put the stored bits at the top of each word.
    let bits_allocated = 8 * frame.bytes_per_sample as u32;
    let shift = data_set.get_u16(tags::HIGH_BIT).map_or(0, |high_bit| {
        (u32::from(high_bit) + 1).min(bits_allocated).saturating_sub(frame.bits_stored)
    });
    frame.samples.iter_mut().for_each(|sample| *sample >>= shift);
    Ok(())
}

fn decompress_samples(frame: &mut Frame, data_set: &DataSet, transfer_syntax: &str) -> Result<(), Error> {
    let stream = &data_set.pixel_fragments.concat();
    match transfer_syntax {
        uids::RLE_LOSSLESS => codecs::decode_rle(frame, stream),
        uids::JPEG_BASELINE8_BIT | uids::JPEG_EXTENDED12_BIT => {
            let is_declared_rgb = data_set.get_text(tags::PHOTOMETRIC_INTERPRETATION) == "RGB";
            codecs::decode_lossy_jpeg(frame, stream, is_declared_rgb)
        }
        uids::JPEG_LOSSLESS | uids::JPEG_LOSSLESS_SV1 => codecs::decode_lossless_jpeg(frame, stream),
        uids::JPEGLS_LOSSLESS | uids::JPEGLS_NEAR_LOSSLESS if frame.channel_count == 1 => {
            codecs::decode_jpeg_ls(frame, stream)
        }
        uids::JPEG2000_LOSSLESS | uids::JPEG2000 => codecs::decode_jpeg_2000(frame, stream),
        _ => {
            let description = format!("a DICOM image with a rare compression ({transfer_syntax:.64})");
            Err(Error::unsupported_image(&description))
        }
    }
}
