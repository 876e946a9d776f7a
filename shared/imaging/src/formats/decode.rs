//! Dispatches a file to the decoder for its format.

use veilray_protocol::Colour;

use super::detection::Format;
use super::{archive, dicom, jpeg, raster};
use crate::error::Error;
use crate::planar_image::Image;

/// Decodes any supported format, and applies its EXIF orientation. A ZIP file must contain exactly one image.
pub fn decode_image(file: &[u8], colour: Colour) -> Result<Image, Error> {
    let image = match Format::detect(file, file.len() as u64)? {
        Format::Png | Format::Jpeg => return decode_png_or_jpeg(file, colour),
        Format::Dicom => return dicom::decode_dicom(file, colour),
        Format::Zip => return decode_image(&archive::extract_single_image(file)?, colour),
        Format::Tiff => raster::decode_tiff(file),
        Format::Bmp => raster::decode_bmp(file),
        Format::WebP => raster::decode_webp(file),
    };
    Ok(Image::new(&image?, colour))
}

/// [`decode_image`] for PNG and JPEG only. A program that calls only this function links no other decoder.
pub fn decode_png_or_jpeg(file: &[u8], colour: Colour) -> Result<Image, Error> {
    let image = match Format::detect(file, file.len() as u64)? {
        Format::Png => raster::decode_png(file),
        Format::Jpeg => jpeg::decode_jpeg(file),
        _ => Err(Error::NotAnImage),
    };
    Ok(Image::new(&image?, colour))
}
