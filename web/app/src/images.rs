//! The state of the user's images: those found in the files, and the selected one.

use js_sys::Uint8ClampedArray;
use veilray_imaging::{ImageTransform, Orientation};
use veilray_package::{ImageEntry, ImageOptions};
use veilray_protocol::Problem;
use web_sys::Blob;

use crate::host::Task;
use crate::patient_age::PatientAge;

/// RGBA pixels in row-major order. Equality is the identity of `bytes`.
#[derive(Clone)]
pub struct Bitmap {
    pub width: usize,
    pub bytes: Uint8ClampedArray,
}

/// An image among the user's files.
#[derive(Clone, PartialEq)]
pub struct ListedImage {
    pub entry: ImageEntry,
    pub thumbnail: Bitmap,
    pub file: Blob,
}

/// The contents of the files that were opened last.
#[derive(Default)]
pub struct FileListing {
    /// The running `ListImages` command.
    pub task: Option<Task>,
    /// Frontal projections first.
    pub images: Vec<ListedImage>,
    /// The name of each file that could not be decoded, and the reason.
    pub failures: Vec<(String, Problem)>,
}

/// The image that Send would classify.
pub struct SelectedImage {
    pub image: ListedImage,
    pub transform: ImageTransform,
    /// While this runs, `preview` is stale.
    pub preview_task: Option<Task>,
    pub preview: Option<PreviewState>,
}

/// The result of a `Preview` command.
pub struct PreviewState {
    pub uncropped_image: Bitmap,
    /// `None` if the command named no model.
    pub model_input: Option<Bitmap>,
    pub rejection: Option<Problem>,
    pub correction: Option<Orientation>,
}

impl PartialEq for Bitmap {
    fn eq(&self, other: &Self) -> bool {
        js_sys::Object::is(&self.bytes, &other.bytes)
    }
}

impl Bitmap {
    pub fn get_height(&self) -> usize {
        self.bytes.length() as usize / 4 / self.width
    }
}

impl SelectedImage {
    pub fn to_options(&self, age: &PatientAge) -> ImageOptions {
        ImageOptions {
            id: Some(self.image.entry.id),
            raw_dimensions: None,
            transform: self.transform,
            age: age.get_years(),
            override_age: age.overrides_file(),
        }
    }

    /// Whether the image has passed input validation with the current transform, age and model.
    pub fn is_validated(&self) -> bool {
        self.preview_task.is_none()
            && self
                .preview
                .as_ref()
                .is_some_and(|preview| preview.model_input.is_some() && preview.rejection.is_none())
    }
}
