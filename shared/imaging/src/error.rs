//! The crate's error type. The page shows these messages to patients, so they are in plain words.

use serde::{Deserialize, Serialize};
use veilray_protocol::ErrorCode;

use crate::limits::{MAX_ARCHIVE_BYTES, MAX_FILE_BYTES, MAX_FILE_COUNT, MAX_PIXEL_COUNT};
use crate::transform::Orientation;

/// Why a file could not be converted to a model's input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("this file is not an image; use a DICOM, PNG, JPEG, TIFF, BMP or WebP file")]
    NotAnImage,
    #[error("this file is empty, as happens when a copy or a download fails; get a fresh copy")]
    EmptyFile,
    #[error("this is {description}, which cannot be read here; {advice}")]
    UnsupportedFormat { description: String, advice: String },
    #[error("this file could not be read; choose it again")]
    UnreadableFile,
    #[error(
        "this is {kind} document; open it, enlarge the X-ray, and take a screenshot of the picture alone"
    )]
    Document { kind: String },
    #[error("this DICOM file holds no picture: it is an index or a report; choose the whole folder instead")]
    NoPixelData,
    #[error("this file holds {count} pictures; export the one that you want as a file of its own")]
    MultipleImages { count: usize },
    #[error("this image is damaged or cut off ({reason}); get a fresh copy")]
    Corrupt { reason: String },
    #[error("this file is larger than {} MB; export a smaller image", MAX_FILE_BYTES / 1_000_000)]
    FileTooLarge,
    #[error(
        "this image is {width}x{height}, over {} megapixels; export a smaller one",
        MAX_PIXEL_COUNT / 1_000_000
    )]
    TooManyPixels { width: u32, height: u32 },
    #[error(
        "this holds over {} MB or {MAX_FILE_COUNT} files; choose the X-ray's own file or folder",
        MAX_ARCHIVE_BYTES / 1_000_000
    )]
    CollectionTooLarge,
    #[error("this image is blank: it is one even shade all over")]
    BlankImage,
    #[error("this picture is only {width}x{height} pixels, too small for this model; use the full-size file")]
    TooSmall { width: usize, height: usize },
    #[error(
        "this does not look like a chest X-ray, taken from the front, of the kind that this model knows; \
         if it is one, crop it to the chest, or use the original file"
    )]
    NotChestXray,
    #[error("this file says that it was taken from the side or at an angle; choose the view from the front")]
    NotFrontal,
    /// Applying `correction` makes the image pass validation.
    #[error("this chest X-ray looks {}; set it right first", correction.describe_misorientation())]
    Misoriented { correction: Orientation },
}

impl Error {
    /// The stable code that programs match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::NotAnImage | Self::EmptyFile | Self::NoPixelData => ErrorCode::NotAnImage,
            Self::UnsupportedFormat { .. } | Self::Document { .. } => ErrorCode::UnsupportedFormat,
            Self::MultipleImages { .. } => ErrorCode::SeveralImages,
            Self::Corrupt { .. } => ErrorCode::DamagedImage,
            Self::FileTooLarge | Self::TooManyPixels { .. } | Self::CollectionTooLarge => {
                ErrorCode::ImageTooLarge
            }
            Self::UnreadableFile => ErrorCode::UnreadableFile,
            Self::BlankImage => ErrorCode::BlankImage,
            Self::TooSmall { .. } => ErrorCode::ImageTooSmall,
            Self::NotChestXray | Self::NotFrontal => ErrorCode::NotAChestXray,
            Self::Misoriented { .. } => ErrorCode::MisorientedImage,
        }
    }

    /// Whether the file is valid DICOM with no image, such as a report or an index. A directory scan skips those.
    pub fn is_non_image_dicom(&self) -> bool {
        matches!(self, Self::NoPixelData)
    }

    /// `reason` may quote the file, so control characters, which could drive a terminal, are replaced.
    pub(crate) fn corrupt(reason: impl ToString) -> Self {
        Self::Corrupt { reason: reason.to_string().trim().replace(char::is_control, " ") }
    }

    /// For an image that its own viewer can export. Control characters are replaced as in [`Self::corrupt`].
    pub(crate) fn unsupported_image(description: &str) -> Self {
        let advice = "open it in its viewer, and export the picture as a PNG or JPEG file";
        Self::unsupported_format(&description.replace(char::is_control, " "), advice)
    }

    pub(crate) fn unsupported_archive(description: &str) -> Self {
        Self::unsupported_format(description, "unpack it, and choose what comes out")
    }

    pub(crate) fn unsupported_format(description: &str, advice: &str) -> Self {
        Self::UnsupportedFormat { description: description.into(), advice: advice.into() }
    }
}
