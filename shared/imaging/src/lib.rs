//! Converts an image file to a model's input. Training, the command line and the browser all use this crate.
//!
//! 1. [`decode_image`] detects the file's format and decodes it to an [`Image`].
//! 2. [`Image::view`] applies a crop and a rotation, and [`ImageView::trim_borders`] removes uniform borders.
//! 3. [`validator::validate_chest_xray`] rejects an image that is not an upright frontal chest X-ray.
//! 4. [`ImageView::to_model_input`] resizes and normalises the pixels.

mod error;
mod formats;
mod limits;
mod lru_cache;
mod metadata;
mod planar_image;
mod preprocessing;
mod region;
mod transform;
pub mod validator;

pub use error::Error;
pub use formats::archive::{ArchiveEntry, visit_archive_images};
pub use formats::collection::FileCollection;
pub use formats::decode::{decode_image, decode_png_or_jpeg};
pub use formats::detection::{Format, SIGNATURE_BYTES};
pub use formats::dimensions::check_dimensions;
pub use formats::file_name::escape_file_name;
pub use formats::patient_id::read_patient_id;
pub use limits::{MAX_ARCHIVE_BYTES, MAX_FILE_BYTES, MAX_FILE_COUNT, MAX_PIXEL_COUNT};
pub use metadata::{DicomMetadata, Projection};
pub use planar_image::Image;
pub use preprocessing::normalise::normalise_pixels;
pub use preprocessing::view::ImageView;
pub use transform::{ImageTransform, Orientation};
