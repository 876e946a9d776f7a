//! The DICOM file format (PS3.10): a preamble, the `DICM` prefix, the file meta information and the data set.

use std::borrow::Cow;
use std::io::Read;

use dicom_dictionary_std::{tags, uids};
use dicom_encoding::transfer_syntax::Endianness;
use flate2::bufread::DeflateDecoder;

use super::data_set::DataSet;
use crate::error::Error;
use crate::limits::MAX_FILE_BYTES;

const PREAMBLE_BYTES: usize = 128;
const PREFIX_BYTES: usize = 4;
/// Group 0002, in little-endian order.
const FILE_META_GROUP: [u8; 2] = [2, 0];
#[allow(deprecated, reason = "the transfer syntax is retired, but old CDs use it")]
const EXPLICIT_VR_BIG_ENDIAN: &str = uids::EXPLICIT_VR_BIG_ENDIAN;

/// Returns the offset of the first element, or `None` if `file` is not DICOM.
///
/// The preamble, the prefix and the file meta information may all be absent.
pub(crate) fn find_first_element(file: &[u8]) -> Option<usize> {
    let prefix_end = PREAMBLE_BYTES + PREFIX_BYTES;
    match file {
        _ if file.get(PREAMBLE_BYTES..prefix_end) == Some(b"DICM") => Some(prefix_end),
        [b'D', b'I', b'C', b'M', 2, 0, ..] => Some(PREFIX_BYTES),
        // An early element of group 0002 or 0008 with an explicit VR, or of group 0008 with an implicit VR.
        [2 | 8, 0, 0..=0x18, 0, b'A'..=b'Z', b'A'..=b'Z', ..] | [8, 0, 0..=0x18, 0, _, 0, 0, 0, ..] => {
            Some(0)
        }
        _ => None,
    }
}

/// The bytes of a file's data set, inflated if necessary.
pub(crate) struct EncodedDataSet<'a> {
    /// The TransferSyntaxUID, or an empty string if the file has none.
    pub transfer_syntax: String,
    bytes: Cow<'a, [u8]>,
}

impl<'a> EncodedDataSet<'a> {
    pub fn from_file(file: &'a [u8]) -> Result<Self, Error> {
        let elements = &file[find_first_element(file).ok_or(Error::NotAnImage)?..];
        let file_meta = DataSet::parse_while(elements, Endianness::Little, true, |remaining| {
            remaining.starts_with(&FILE_META_GROUP)
        })?;
        let transfer_syntax = file_meta.get_text(tags::TRANSFER_SYNTAX_UID);
        let bytes = &elements[file_meta.end_offset..];
        let is_deflated = transfer_syntax == uids::DEFLATED_EXPLICIT_VR_LITTLE_ENDIAN;
        let bytes = if is_deflated { inflate_data_set(bytes)?.into() } else { bytes.into() };
        Ok(Self { transfer_syntax: transfer_syntax.into(), bytes })
    }

    pub fn parse(&self) -> Result<DataSet<'_>, Error> {
        let is_big_endian = self.transfer_syntax == EXPLICIT_VR_BIG_ENDIAN;
        let endianness = if is_big_endian { Endianness::Big } else { Endianness::Little };
        // Some files misstate or omit the transfer syntax, so the first element decides whether VRs are explicit.
        let has_vr = self.bytes.get(4..6).is_some_and(|vr| vr.iter().all(u8::is_ascii_uppercase));
        DataSet::parse_while(&self.bytes, endianness, has_vr || is_big_endian, |_| true)
    }
}

fn inflate_data_set(deflated: &[u8]) -> Result<Vec<u8>, Error> {
    let mut inflated = Vec::new();
    let mut reader = DeflateDecoder::new(deflated).take(MAX_FILE_BYTES as u64 + 1);
    reader.read_to_end(&mut inflated).map_err(Error::corrupt)?;
    if inflated.len() > MAX_FILE_BYTES { Err(Error::FileTooLarge) } else { Ok(inflated) }
}
