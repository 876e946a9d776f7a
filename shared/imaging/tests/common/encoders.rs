//! Encodes test images in the supported file formats. The tests of other crates include this file too.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, GrayImage, ImageEncoder, ImageFormat, Luma};
use jpeg_encoder::ColorType;

const JPEG_QUALITY: u8 = 92;

pub fn encode_image(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// Returns `grey` in each combination of format, bit depth and channel layout, as `(file_name, contents)`.
pub fn encode_in_all_formats(grey: &GrayImage) -> Vec<(&'static str, Vec<u8>)> {
    let image = DynamicImage::from(grey.clone());
    let mut twelve_bit = image.to_luma16();
    twelve_bit.iter_mut().for_each(|sample| *sample >>= 4);
    let inverted_samples: Vec<_> = twelve_bit.iter().map(|sample| 4095 - sample).collect();
    let cmyk_samples: Vec<_> = grey.iter().flat_map(|intensity| [0, 0, 0, 255 - intensity]).collect();
    let dicom = DicomBuilder::monochrome(grey.width() as u16, &twelve_bit);
    let monochrome1_dicom = DicomBuilder::monochrome(grey.width() as u16, &inverted_samples).with_element(
        tags::PHOTOMETRIC_INTERPRETATION,
        "CS",
        "MONOCHROME1",
    );
    vec![
        ("8.png", encode_image(image.clone(), ImageFormat::Png)),
        ("16.png", encode_image(image.to_luma16(), ImageFormat::Png)),
        ("12-in-16.png", encode_image(twelve_bit, ImageFormat::Png)),
        ("palette.png", encode_palette_png(grey)),
        ("alpha.png", encode_image(image.to_rgba8(), ImageFormat::Png)),
        ("progressive.jpg", encode_jpeg(grey, grey, ColorType::Luma, true)),
        ("cmyk.jpg", encode_jpeg(grey, &cmyk_samples, ColorType::Cmyk, false)),
        ("ycck.jpg", encode_jpeg(grey, &cmyk_samples, ColorType::CmykAsYcck, false)),
        ("exif.jpg", encode_exif_rotated_jpeg(&image)),
        ("8.tif", encode_image(image.clone(), ImageFormat::Tiff)),
        ("16.tif", encode_image(image.to_luma16(), ImageFormat::Tiff)),
        ("float.tif", encode_image(image.to_rgb32f(), ImageFormat::Tiff)),
        ("rgb.bmp", encode_image(image.to_rgb8(), ImageFormat::Bmp)),
        ("really-webp.jpg", encode_image(image, ImageFormat::WebP)),
        ("IM0001", dicom.encode_file()),
        ("no-preamble.dcm", dicom.encode_file()[132..].into()),
        ("implicit-and-bare", dicom.encode_data_set(false)),
        ("negative.dcm", monochrome1_dicom.encode_file()),
        ("one.zip", create_zip(&[("README.txt", b"Open the viewer."), ("DICOM/IM1", &dicom.encode_file())])),
    ]
}

/// Adds a border of `intensity`: `width` pixels on the left and right, and half as many above and below.
pub fn add_border(grey: &GrayImage, width: u32, intensity: u8) -> GrayImage {
    let mut padded =
        GrayImage::from_pixel(grey.width() + 2 * width, grey.height() + width, Luma([intensity]));
    image::imageops::replace(&mut padded, grey, width.into(), (width / 2).into());
    padded
}

/// The palette is reversed, so that a decoder that ignores it gives the wrong image.
fn encode_palette_png(grey: &GrayImage) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, grey.width(), grey.height());
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette((0..=255).rev().flat_map(|intensity| [intensity; 3]).collect::<Vec<_>>());
    let indices: Vec<_> = grey.iter().map(|intensity| 255 - intensity).collect();
    encoder.write_header().unwrap().write_image_data(&indices).unwrap();
    file
}

/// Encodes `samples` with the dimensions of `grey`.
fn encode_jpeg(grey: &GrayImage, samples: &[u8], colour_type: ColorType, is_progressive: bool) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = jpeg_encoder::Encoder::new(&mut file, JPEG_QUALITY);
    encoder.set_progressive(is_progressive);
    encoder.encode(samples, grey.width() as u16, grey.height() as u16, colour_type).unwrap();
    file
}

fn encode_exif_rotated_jpeg(image: &DynamicImage) -> Vec<u8> {
    // One TIFF entry: Orientation (0x0112) is 6, which means "rotate 90 degrees clockwise to display".
    let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let mut file = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    image.rotate270().write_with_encoder(encoder).unwrap();
    file
}

pub fn create_zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let options = zip::write::SimpleFileOptions::default().compression_level(Some(1));
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in files {
        archive.start_file(*name, options).unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Encodes `values` in little-endian order.
pub fn encode_u16s(values: &[u16]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// The tags that [`DicomBuilder`] sets, as `group << 16 | element`.
mod tags {
    pub const TRANSFER_SYNTAX_UID: u32 = 0x0002_0010;
    pub const SOP_CLASS_UID: u32 = 0x0008_0016;
    pub const PHOTOMETRIC_INTERPRETATION: u32 = 0x0028_0004;
    pub const ROWS: u32 = 0x0028_0010;
    pub const COLUMNS: u32 = 0x0028_0011;
    pub const BITS_ALLOCATED: u32 = 0x0028_0100;
    pub const BITS_STORED: u32 = 0x0028_0101;
    pub const HIGH_BIT: u32 = 0x0028_0102;
    pub const PIXEL_DATA: u32 = 0x7fe0_0010;
}

/// Builds a little-endian DICOM data set, independently of the parser under test.
#[derive(Clone, Default)]
pub struct DicomBuilder {
    elements: BTreeMap<u32, Element>,
}

#[derive(Clone)]
struct Element {
    /// The value representation, such as `US`.
    vr: &'static str,
    value: Vec<u8>,
}

impl DicomBuilder {
    /// A MONOCHROME2 computed radiograph of unsigned samples, with 12 bits stored and 16 allocated.
    pub fn monochrome(width: u16, samples: &[u16]) -> Self {
        let height = (samples.len() / usize::from(width)) as u16;
        Self::default()
            .with_element(tags::SOP_CLASS_UID, "UI", "1.2.840.10008.5.1.4.1.1.1")
            .with_element(tags::PHOTOMETRIC_INTERPRETATION, "CS", "MONOCHROME2")
            .with_element(tags::ROWS, "US", encode_u16s(&[height]))
            .with_element(tags::COLUMNS, "US", encode_u16s(&[width]))
            .with_element(tags::BITS_ALLOCATED, "US", encode_u16s(&[16]))
            .with_element(tags::BITS_STORED, "US", encode_u16s(&[12]))
            .with_element(tags::HIGH_BIT, "US", encode_u16s(&[11]))
            .with_element(tags::PIXEL_DATA, "OW", encode_u16s(samples))
    }

    /// Sets an element, and pads `value` to an even length.
    pub fn with_element(mut self, tag: u32, vr: &'static str, value: impl AsRef<[u8]>) -> Self {
        let mut value = value.as_ref().to_vec();
        value.resize(value.len().next_multiple_of(2), if vr == "UI" { 0 } else { b' ' });
        self.elements.insert(tag, Element { vr, value });
        self
    }

    /// Sets a sequence whose only item is `item`.
    pub fn with_sequence(self, tag: u32, item: &Self) -> Self {
        let item = item.encode_data_set(true);
        let item_tag = encode_u16s(&[0xfffe, 0xe000]);
        self.with_element(tag, "SQ", [&item_tag[..], &(item.len() as u32).to_le_bytes(), &item].concat())
    }

    pub fn encode_data_set(&self, is_explicit_vr: bool) -> Vec<u8> {
        let encode_element = |(tag, Element { vr, value }): (&u32, &Element)| {
            let length = (value.len() as u32).to_le_bytes();
            let header = match *vr {
                _ if !is_explicit_vr => length.into(),
                "OW" | "OB" | "SQ" => [vr.as_bytes(), &[0, 0], &length].concat(),
                _ => [vr.as_bytes(), &length[..2]].concat(),
            };
            [encode_u16s(&[(tag >> 16) as u16, *tag as u16]), header, value.clone()].concat()
        };
        self.elements.iter().flat_map(encode_element).collect()
    }

    /// Encodes a complete file in Explicit VR Little Endian.
    pub fn encode_file(&self) -> Vec<u8> {
        let builder = self.clone().with_element(tags::TRANSFER_SYNTAX_UID, "UI", "1.2.840.10008.1.2.1");
        [&[0; 128][..], b"DICM", &builder.encode_data_set(true)].concat()
    }
}
