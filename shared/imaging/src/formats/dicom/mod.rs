//! The DICOM decoder, after parts PS3.3, PS3.5 and PS3.10 of the standard.

mod codecs;
mod data_set;
mod decode;
mod display;
mod file;
mod frame;
mod metadata;
mod pixel_data;

pub(super) use decode::{decode_dicom, may_contain_image};
pub(super) use file::{EncodedDataSet, find_first_element};
