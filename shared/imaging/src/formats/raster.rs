//! PNG, BMP, WebP and TIFF, which the `image` crate decodes.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::codecs::png::PngDecoder;
use image::codecs::tiff::TiffDecoder;
use image::codecs::webp::WebPDecoder;
use image::{DynamicImage, ImageDecoder, ImageError, ImageResult, Limits};

use super::dimensions::check_dimensions;
use crate::error::Error;

/// TIFF pages beyond this many are not examined.
const MAX_TIFF_PAGE_COUNT: usize = 1000;
/// The `RIFF` signature and the chunk length, which that length excludes.
const RIFF_HEADER_BYTES: u64 = 8;

pub(super) fn decode_png(file: &[u8]) -> Result<DynamicImage, Error> {
    run_decoder(PngDecoder::with_limits(Cursor::new(file), Limits::default()))
}

pub(super) fn decode_bmp(file: &[u8]) -> Result<DynamicImage, Error> {
    run_decoder(BmpDecoder::new(Cursor::new(file)))
}

pub(super) fn decode_webp(file: &[u8]) -> Result<DynamicImage, Error> {
    // The lossy decoder does not detect truncation. Only the final padding byte may be missing.
    let chunk_length = file[4..].first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes));
    let declared_length = u64::from(chunk_length) + RIFF_HEADER_BYTES;
    if (file.len() as u64) < declared_length - 1 {
        return Err(Error::corrupt(format!("it has {} of its {declared_length} bytes", file.len())));
    }
    run_decoder(WebPDecoder::new(Cursor::new(file)))
}

/// Decodes the first page. A later page with at most a third of its area is a preview, and any other is an error.
pub(super) fn decode_tiff(file: &[u8]) -> Result<DynamicImage, Error> {
    let image = run_decoder(TiffDecoder::new(Cursor::new(file)))?;
    let mut decoder = tiff::decoder::Decoder::new(Cursor::new(file)).map_err(Error::corrupt)?;
    let mut read_page_area = |page_index| {
        let dimensions = decoder.seek_to_image(page_index).and_then(|()| decoder.dimensions());
        dimensions.ok().map(|(width, height)| u64::from(width) * u64::from(height))
    };
    let max_preview_area = read_page_area(0).unwrap_or(0) / 3;
    match (0..MAX_TIFF_PAGE_COUNT).map_while(read_page_area).filter(|&area| area > max_preview_area).count() {
        0 | 1 => Ok(image),
        count => Err(Error::MultipleImages { count }),
    }
}

/// Checks the dimensions, decodes the pixels and applies the EXIF orientation.
fn run_decoder(decoder: ImageResult<impl ImageDecoder>) -> Result<DynamicImage, Error> {
    let mut decoder = decoder.map_err(convert_error)?;
    let (width, height) = decoder.dimensions();
    check_dimensions(width, height)?;
    let orientation = decoder.orientation().map_err(convert_error)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(convert_error)?;
    image.apply_orientation(orientation);
    Ok(image)
}

fn convert_error(error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(_) => {
            Error::unsupported_image("an image with a rare kind of pixel or compression")
        }
        error => Error::corrupt(error),
    }
}
