//! Decodes a DICOM file to an [`Image`].

use dicom_dictionary_std::{tags, uids};
use image::{DynamicImage, RgbImage};
use veilray_protocol::Colour;

use super::data_set::DataSet;
use super::display::{convert_to_rgb, render_greyscale};
use super::file::EncodedDataSet;
use super::metadata::read_metadata;
use super::pixel_data::read_frame;
use crate::error::Error;
use crate::metadata::DicomMetadata;
use crate::planar_image::Image;

const XRAY_SOP_CLASSES: [&str; 3] = [
    uids::COMPUTED_RADIOGRAPHY_IMAGE_STORAGE,
    uids::DIGITAL_X_RAY_IMAGE_STORAGE_FOR_PRESENTATION,
    uids::SECONDARY_CAPTURE_IMAGE_STORAGE,
];

pub(crate) fn decode_dicom(file: &[u8], colour: Colour) -> Result<Image, Error> {
    let encoded = EncodedDataSet::from_file(file)?;
    let data_set = encoded.parse()?;
    if data_set.pixel_fragments.is_empty() {
        return Err(if describes_image(&data_set) {
            Error::corrupt("its pixels are missing")
        } else {
            Error::NoPixelData
        });
    }
    let frame = read_frame(&data_set, &encoded.transfer_syntax)?;
    let width = frame.width;
    let height = frame.height;
    let image = if frame.channel_count == 1 {
        let plane = render_greyscale(&data_set, frame)?;
        let pixels = if colour == Colour::Rgb { plane.repeat(3) } else { plane };
        Image::from_planes(width, height, pixels, DicomMetadata::default())
    } else {
        let rgb_image = RgbImage::from_raw(width as u32, height as u32, convert_to_rgb(&frame));
        rgb_image.map(|rgb_image| Image::new(&DynamicImage::from(rgb_image), colour))
    };
    let mut image =
        image.ok_or_else(|| Error::corrupt(format!("it is smaller than its size of {width}x{height}")))?;
    image.metadata = read_metadata(&data_set);
    Ok(image)
}

/// Returns `false` only for a well-formed file that describes no image, such as a DICOMDIR or a report.
pub(crate) fn may_contain_image(file: &[u8]) -> bool {
    EncodedDataSet::from_file(file).and_then(|encoded| Ok(describes_image(&encoded.parse()?))).unwrap_or(true)
}

fn describes_image(data_set: &DataSet) -> bool {
    // SOPClassUID is near the start of a file, so it identifies an X-ray that was truncated before Rows.
    !data_set.pixel_fragments.is_empty()
        || data_set.get_u16(tags::ROWS).is_some()
        || XRAY_SOP_CLASSES.contains(&data_set.get_text(tags::SOP_CLASS_UID))
}
