//! Detects a file's format from its signature. The file name is never used.

use image::ImageFormat;

use super::dicom;
use crate::error::Error;
use crate::limits::{MAX_ARCHIVE_BYTES, MAX_FILE_BYTES};

/// The number of leading bytes that determine a file's format: a DICOM preamble and its `DICM` prefix.
pub const SIGNATURE_BYTES: usize = 132;

/// An office document is a ZIP file whose first entry's name starts with one of these.
const OFFICE_ENTRY_NAMES: [&[u8]; 3] = [b"[Content_Types].xml", b"_rels/", b"mimetype"];
/// The offset of the file name in a ZIP local file header.
const ZIP_ENTRY_NAME_OFFSET: usize = 30;

/// A supported file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant is the name of a format")]
pub enum Format {
    Png,
    Jpeg,
    Tiff,
    Bmp,
    WebP,
    Dicom,
    Zip,
}

impl Format {
    /// Detects the format from `header`, a file's first [`SIGNATURE_BYTES`] bytes or more.
    ///
    /// Returns an error if the format is unsupported, or if `file_length` exceeds the format's limit.
    pub fn detect(header: &[u8], file_length: u64) -> Result<Self, Error> {
        match Self::from_signature(header)? {
            Self::Zip if file_length > MAX_ARCHIVE_BYTES as u64 => Err(Error::CollectionTooLarge),
            format if format != Self::Zip && file_length > MAX_FILE_BYTES as u64 => Err(Error::FileTooLarge),
            format => Ok(format),
        }
    }

    fn from_signature(header: &[u8]) -> Result<Self, Error> {
        // DICOM is tested first, because its preamble may be a TIFF header.
        if dicom::find_first_element(header).is_some() {
            return Ok(Self::Dicom);
        }
        match (image::guess_format(header), header) {
            (Ok(ImageFormat::Png), _) => Ok(Self::Png),
            (Ok(ImageFormat::Jpeg), _) => Ok(Self::Jpeg),
            // Version 43 is BigTIFF.
            (Ok(ImageFormat::Tiff), _) | (_, [b'I', b'I', 43, 0, ..] | [b'M', b'M', 0, 43, ..]) => {
                Ok(Self::Tiff)
            }
            // The high bytes of the DIB header size are zero, which excludes text that starts with "BM".
            (Ok(ImageFormat::Bmp), _) if header.get(15..18) == Some(&[0; 3]) => Ok(Self::Bmp),
            (_, [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..]) => Ok(Self::WebP),
            (_, [b'P', b'K', 3, 4, ..]) if is_office_document(header) => {
                Err(Error::Document { kind: "an office".into() })
            }
            (_, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]) => Ok(Self::Zip),
            (Ok(ImageFormat::Gif), _) => Err(Error::unsupported_image("a GIF image")),
            (Ok(ImageFormat::Avif), _) => Err(Error::unsupported_image("an AVIF image")),
            (
                _,
                [_, _, _, _, b'f', b't', b'y', b'p', b'h', b'e', ..]
                | [_, _, _, _, b'f', b't', b'y', b'p', b'm', b'i', b'f', ..],
            ) => Err(Error::unsupported_format(
                "a HEIC photo",
                "take a screenshot of it, or export it from your photo app as a JPEG file",
            )),
            (_, [_, _, _, _, b'f', b't', b'y', b'p', ..]) => {
                Err(Error::unsupported_format("a video", "use a still picture"))
            }
            (_, [_, _, _, _, b'j', b'P', b' ', b' ', ..] | [0xff, 0x4f, 0xff, 0x51, ..]) => {
                Err(Error::unsupported_image("a JPEG 2000 image"))
            }
            (_, [_, _, _, _, b'J', b'X', b'L', b' ', ..] | [0xff, 0x0a, ..]) => {
                Err(Error::unsupported_image("a JPEG XL image"))
            }
            (_, [b'%', b'P', b'D', b'F', ..]) => Err(Error::Document { kind: "a PDF".into() }),
            (_, [b'R', b'a', b'r', b'!', ..] | [b'7', b'z', 0xbc, 0xaf, ..] | [0x1f, 0x8b, ..]) => {
                Err(Error::unsupported_archive("a compressed archive other than ZIP"))
            }
            (_, []) => Err(Error::EmptyFile),
            _ => Err(Error::NotAnImage),
        }
    }
}

fn is_office_document(zip_header: &[u8]) -> bool {
    let entry_name = zip_header.get(ZIP_ENTRY_NAME_OFFSET..).unwrap_or_default();
    OFFICE_ENTRY_NAMES.iter().any(|name| entry_name.starts_with(name))
}
