//! Decoders for encapsulated pixel data. Each fills the samples of a [`Frame`] whose attributes are already set.

use hayro_jpeg2000::{DecodeSettings, DecoderContext};
use libjpeg_turbo_rs::DecodeLimits;
use libjpeg_turbo_rs::api::precision;

use super::frame::Frame;
use crate::error::Error;
use crate::formats::jpeg::decode_jpeg_stream;

const RLE_HEADER_BYTES: usize = 64;
const JPEG_END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
/// How far from the end of a stream the end-of-image marker is searched for.
const MAX_JPEG_PADDING_BYTES: usize = 64;
/// JPEG 2000 is slow, so decoding stops at the lowest resolution level that has sides of this length.
const JPEG_2000_TARGET_SIDE: u32 = 768;
/// The SOC and SIZ markers.
const JPEG_2000_CODESTREAM_START: [u8; 4] = [0xff, 0x4f, 0xff, 0x51];
/// The offset of the first component's Ssiz field, whose high bit is set if the component is signed.
const JPEG_2000_SSIZ_OFFSET: usize = 42;

/// RLE Lossless (PS3.5 annex G): a PackBits segment for each byte of each channel, most significant byte first.
pub(super) fn decode_rle(frame: &mut Frame, stream: &[u8]) -> Result<(), Error> {
    let segment_count = frame.channel_count * frame.bytes_per_sample;
    for segment_index in 0..segment_count {
        let plane = find_rle_segment(stream, segment_index, segment_count)
            .and_then(|segment| decode_packbits(segment, frame.width * frame.height))
            .ok_or_else(|| {
                Error::corrupt(format!(
                    "part {} of {segment_count} of its pixels ends too soon",
                    segment_index + 1
                ))
            })?;
        frame.samples.resize(frame.expected_sample_count(), 0);
        let channel_index = segment_index / frame.bytes_per_sample;
        let channel = frame.samples[channel_index..].iter_mut().step_by(frame.channel_count);
        channel.zip(plane).for_each(|(sample, byte)| *sample = *sample << 8 | u16::from(byte));
    }
    Ok(())
}

/// The header is 16 little-endian words: the segment count, and then the offset of each segment.
fn find_rle_segment(stream: &[u8], segment_index: usize, segment_count: usize) -> Option<&[u8]> {
    let header = stream.get(..RLE_HEADER_BYTES)?.as_chunks().0;
    let read_field = |index: usize| u32::from_le_bytes(header[index]) as usize;
    let end = if segment_index + 1 < segment_count { read_field(segment_index + 2) } else { stream.len() };
    stream.get(read_field(segment_index + 1)..end).filter(|_| read_field(0) == segment_count)
}

/// Decodes at least `length` bytes, or returns `None` if `segment` ends first.
///
/// A control byte `n >= 0` copies `n + 1` bytes, and `n < 0` repeats one byte `1 - n` times:
/// `[1, a, b, -2, c]` decodes to `[a, b, c, c, c]`.
fn decode_packbits(mut segment: &[u8], length: usize) -> Option<Vec<u8>> {
    let mut output = Vec::new();
    while output.len() < length {
        match segment.split_off_first()?.cast_signed() {
            -128 => {}
            control @ ..0 => {
                let run_length = 1 + usize::from(control.unsigned_abs());
                output.resize(output.len() + run_length, *segment.split_off_first()?);
            }
            control => output.extend(segment.split_off(..=control as usize)?),
        }
    }
    Some(output)
}

pub(super) fn decode_lossy_jpeg(
    frame: &mut Frame,
    stream: &[u8],
    is_declared_rgb: bool,
) -> Result<(), Error> {
    if libjpeg_turbo_rs::probe(stream).is_ok_and(|header| header.precision > 8) {
        return decode_12_bit_jpeg(frame, stream);
    }
    // A JFIF stream is YCbCr, whatever PhotometricInterpretation declares.
    let assume_rgb = is_declared_rgb && stream.get(6..10) != Some(b"JFIF");
    let image = decode_jpeg_stream(stream, assume_rgb)?.image;
    frame.is_ycbcr = false;
    frame.set_samples(image.width() as usize, image.as_bytes().iter().map(|&byte| byte.into()).collect())
}

fn decode_12_bit_jpeg(frame: &mut Frame, stream: &[u8]) -> Result<(), Error> {
    let limits = DecodeLimits { max_width: frame.width, max_height: frame.height, ..DecodeLimits::default() };
    let image = precision::decompress_12bit_with_limits(&strip_jpeg_padding(stream)?, &limits)
        .map_err(Error::corrupt)?;
    frame.set_samples(image.width, image.data.into_iter().map(i16::cast_unsigned).collect())
}

pub(super) fn decode_lossless_jpeg(frame: &mut Frame, stream: &[u8]) -> Result<(), Error> {
    let header = libjpeg_turbo_rs::probe(&strip_jpeg_padding(stream)?).map_err(Error::corrupt)?;
    frame.check_decoded_dimensions(header.width, header.height)?;
    let image = precision::decompress_lossless_arbitrary(stream).map_err(Error::corrupt)?;
    frame.set_samples(image.width, image.data)
}

pub(super) fn decode_jpeg_ls(frame: &mut Frame, stream: &[u8]) -> Result<(), Error> {
    let stream = strip_jpeg_padding(stream)?;
    let (samples, width, _) =
        jpegls::decode(&stream, frame.width as u32, frame.height as u32).map_err(Error::corrupt)?;
    frame.set_samples(width as usize, samples)
}

/// Reduces the dimensions of `frame` if a lower resolution level suffices.
pub(super) fn decode_jpeg_2000(frame: &mut Frame, stream: &[u8]) -> Result<(), Error> {
    // Some writers wrap the codestream in a JP2 container, although the standard forbids it.
    let start_offset = stream.windows(4).position(|bytes| bytes == JPEG_2000_CODESTREAM_START).unwrap_or(0);
    let codestream = &stream[start_offset..];
    let channel_count = frame.channel_count;
    let open_codestream = |target_resolution| {
        let settings = DecodeSettings { strict: true, target_resolution, ..DecodeSettings::default() };
        hayro_jpeg2000::Image::from_codestream(codestream, channel_count as u8, &settings)
            .map_err(Error::corrupt)
    };
    let full_image = open_codestream(None)?;
    frame.check_decoded_dimensions(full_image.width() as usize, full_image.height() as usize)?;
    let image = open_codestream(Some((JPEG_2000_TARGET_SIDE, JPEG_2000_TARGET_SIDE)))?;
    let mut context = DecoderContext::default();
    let decoded = image.decode(&mut context).map_err(Error::corrupt)?;
    frame.width = image.width() as usize;
    frame.height = image.height() as usize;
    frame.is_ycbcr = false;

    let bit_depth = image.original_bit_depth().clamp(1, 16);
    let max_sample = ((1u32 << bit_depth) - 1) as f32;
    let is_signed = codestream.get(JPEG_2000_SSIZ_OFFSET).is_some_and(|&ssiz| ssiz >= 0x80);
    // The decoder applies the DC level shift, half the range, to signed components too.
    let level_shift = u16::from(is_signed) << (bit_depth - 1);
    let planes: Vec<_> = decoded.components().iter().map(|component| component.samples()).collect();
    let get_sample = |index: usize| {
        let sample = planes.get(index % channel_count)?.get(index / channel_count)?;
        Some(((sample.clamp(0.0, max_sample) + 0.5) as u16).wrapping_sub(level_shift))
    };
    frame.samples = (0..frame.expected_sample_count()).map_while(get_sample).collect();
    Ok(())
}

/// Removes the padding after the end-of-image marker, and the fill bytes before it, which one decoder rejects.
///
/// A missing marker is an error, because the decoders synthesise the remainder of a truncated stream.
fn strip_jpeg_padding(stream: &[u8]) -> Result<Vec<u8>, Error> {
    let padding_length = stream
        .windows(2)
        .rev()
        .take(MAX_JPEG_PADDING_BYTES)
        .position(|marker| marker == JPEG_END_OF_IMAGE)
        .ok_or_else(|| Error::corrupt(format!("its pixels end too soon, after {} bytes", stream.len())))?;
    let data = &stream[..stream.len() - padding_length - JPEG_END_OF_IMAGE.len()];
    let data_length = data.iter().rposition(|&byte| byte != 0xff).map_or(0, |index| index + 1);
    Ok([&data[..data_length], &JPEG_END_OF_IMAGE].concat())
}
