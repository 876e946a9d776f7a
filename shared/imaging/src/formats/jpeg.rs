//! The 8-bit JPEG decoder.
//!
//! Headers are parsed leniently, because real files have stray bytes there. Scan data is parsed strictly, because
//! lenient mode fills missing blocks with grey. The `image` crate's wrapper is always lenient, so it is not used.

use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::dimensions::check_dimensions;
use crate::error::Error;

pub(super) struct DecodedJpeg {
    pub image: DynamicImage,
    /// Not yet applied to `image`.
    pub exif_orientation: Option<Orientation>,
}

/// Decodes a JPEG file, and applies its EXIF orientation.
pub(super) fn decode_jpeg(file: &[u8]) -> Result<DynamicImage, Error> {
    let DecodedJpeg { mut image, exif_orientation } = decode_jpeg_stream(file, false)?;
    image.apply_orientation(exif_orientation.unwrap_or(Orientation::NoTransforms));
    Ok(image)
}

/// With `assume_rgb`, three components are taken as RGB, and not YCbCr, even if no marker says so.
pub(super) fn decode_jpeg_stream(stream: &[u8], assume_rgb: bool) -> Result<DecodedJpeg, Error> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(stream), options.set_strict_mode(false));
    decoder.decode_headers().map_err(Error::corrupt)?;
    let (width, height) = decoder.info().map_or((0, 0), |info| (info.width.into(), info.height.into()));
    check_dimensions(width, height)?;
    let exif_orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    let output_colour_space = match decoder.input_colorspace() {
        Some(ColorSpace::Luma) => ColorSpace::Luma,
        // Requesting the input's own colour space skips the conversion.
        Some(ColorSpace::YCbCr) if assume_rgb => ColorSpace::YCbCr,
        _ => ColorSpace::RGB,
    };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(output_colour_space));
    let samples = decoder.decode().map_err(Error::corrupt)?;
    let image = match output_colour_space {
        ColorSpace::Luma => GrayImage::from_raw(width, height, samples).map(DynamicImage::from),
        _ => RgbImage::from_raw(width, height, samples).map(DynamicImage::from),
    };
    let image = image.ok_or_else(|| Error::corrupt("it is smaller than it says"))?;
    Ok(DecodedJpeg { image, exif_orientation })
}
