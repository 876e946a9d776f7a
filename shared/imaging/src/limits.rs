//! Input size limits. Each is checked before the work that it bounds.

/// The maximum length of an image file. It also bounds a deflated DICOM data set after inflation.
pub const MAX_FILE_BYTES: usize = 100_000_000;
/// The maximum of `width * height`. It admits a photograph from a 50-megapixel phone camera.
pub const MAX_PIXEL_COUNT: u64 = 64_000_000;
/// The maximum length of a ZIP file, and of all its images after decompression. It admits a full CD.
pub const MAX_ARCHIVE_BYTES: usize = 750_000_000;
/// The maximum number of files in a ZIP file, or in a directory that is given to the page.
pub const MAX_FILE_COUNT: usize = 10_000;
