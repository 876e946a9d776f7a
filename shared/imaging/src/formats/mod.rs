//! From a file's bytes to a decoded image: format detection, the decoders and ZIP archives.

pub(crate) mod archive;
pub(crate) mod collection;
pub(crate) mod decode;
pub(crate) mod detection;
mod dicom;
pub(crate) mod dimensions;
pub(crate) mod file_name;
mod jpeg;
pub(crate) mod patient_id;
mod raster;
