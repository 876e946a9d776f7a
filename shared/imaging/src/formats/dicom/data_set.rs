//! A zero-copy data set parser. Values are slices of the input, so no declared length is ever allocated.

use std::collections::BTreeMap;
use std::io::Cursor;

use dicom_core::Tag;
use dicom_dictionary_std::tags;
use dicom_encoding::transfer_syntax::{Codec, Endianness, TransferSyntax};
use dicom_parser::StatefulDecode;
use dicom_parser::dataset::LazyDataToken as Token;
use dicom_parser::dataset::lazy_read::LazyDataSetReader;

use crate::error::Error;

const MAX_SEQUENCE_DEPTH: usize = 64;
/// The file meta, study, patient, acquisition, image pixel and presentation LUT groups.
const RETAINED_GROUPS: [u16; 6] = [0x0002, 0x0008, 0x0010, 0x0018, 0x0028, 0x2050];
const RETAINED_SEQUENCES: [Tag; 2] = [tags::MODALITY_LUT_SEQUENCE, tags::VOILUT_SEQUENCE];

/// The elements of a data set that decoding needs.
#[derive(Default)]
pub(crate) struct DataSet<'a> {
    is_big_endian: bool,
    /// The first occurrence of each tag, keyed by its parent sequence (`None` at the top level) and the tag.
    values: BTreeMap<(Option<Tag>, Tag), &'a [u8]>,
    /// Native pixel data as one slice, or the fragments of encapsulated pixel data.
    pub pixel_fragments: Vec<&'a [u8]>,
    pub is_encapsulated: bool,
    /// The offset that follows the last parsed value.
    pub end_offset: usize,
}

impl<'a> DataSet<'a> {
    /// Parses `bytes` to the end of PixelData, or until `should_continue` is false for the remaining bytes.
    pub fn parse_while(
        bytes: &'a [u8],
        endianness: Endianness,
        is_explicit_vr: bool,
        should_continue: fn(&[u8]) -> bool,
    ) -> Result<Self, Error> {
        let syntax: TransferSyntax = TransferSyntax::new("", "", endianness, is_explicit_vr, Codec::None);
        let mut reader =
            LazyDataSetReader::new_with_ts(Cursor::new(bytes), &syntax).map_err(Error::corrupt)?;
        let mut data_set = Self { is_big_endian: endianness == Endianness::Big, ..Self::default() };
        // A stack with `Some(tag)` for each open sequence, and `None` for each open item.
        let mut path = Vec::new();
        let mut pixel_item_count = 0;
        while should_continue(&bytes[data_set.end_offset..])
            && let Some(token) = reader.advance()
        {
            let token = token.map_err(Error::corrupt)?;
            let mut slice_value = |offset: u64, length: u32| {
                let end_offset = (offset as usize).saturating_add(length as usize);
                data_set.end_offset = end_offset;
                bytes.get(offset as usize..end_offset).ok_or_else(|| {
                    Error::corrupt(format!("it ends after {} of at least {end_offset} bytes", bytes.len()))
                })
            };
            match (&token, &path[..]) {
                (_, path) if path.len() > 2 * MAX_SEQUENCE_DEPTH => {
                    return Err(Error::corrupt(format!(
                        "it is nested over {MAX_SEQUENCE_DEPTH} levels deep"
                    )));
                }
                (Token::SequenceStart { tag, .. }, _) => path.push(Some(*tag)),
                (Token::PixelSequenceStart, _) => path.push(Some(tags::PIXEL_DATA)),
                (Token::ItemStart { .. }, _) => {
                    pixel_item_count += usize::from(path == [Some(tags::PIXEL_DATA)]);
                    path.push(None);
                }
                (Token::SequenceEnd, [Some(tags::PIXEL_DATA)]) => {
                    return Ok(Self { is_encapsulated: true, ..data_set });
                }
                (Token::SequenceEnd, [.., Some(_)]) | (Token::ItemEnd, [.., None]) => drop(path.pop()),
                (Token::SequenceEnd | Token::ItemEnd, _) => {
                    return Err(Error::corrupt("it has an end marker with no matching start"));
                }
                (Token::LazyItemValue { len, decoder }, path) => {
                    let fragment = slice_value(decoder.position(), *len)?;
                    // The first item is the Basic Offset Table.
                    if path == [Some(tags::PIXEL_DATA), None] && pixel_item_count > 1 {
                        data_set.pixel_fragments.push(fragment);
                    }
                }
                (Token::LazyValue { header, decoder }, path) => {
                    let value = slice_value(decoder.position(), header.len.0)?;
                    if path.is_empty() && header.tag == tags::PIXEL_DATA {
                        return Ok(Self { pixel_fragments: vec![value], ..data_set });
                    }
                    let parent = path.first().copied().flatten();
                    let is_retained = path.len() <= 2
                        && parent.is_none_or(|parent| RETAINED_SEQUENCES.contains(&parent))
                        && RETAINED_GROUPS.contains(&header.tag.group());
                    if is_retained {
                        data_set.values.entry((parent, header.tag)).or_insert(value);
                    }
                }
                _ => {}
            }
            token.skip().map_err(Error::corrupt)?;
        }
        if path.is_empty() {
            Ok(data_set)
        } else {
            Err(Error::corrupt(format!("it ends too soon, after {} bytes", bytes.len())))
        }
    }

    /// Returns the first value of a string element without its padding, or `""` if it is absent or not UTF-8.
    pub fn get_text(&self, tag: Tag) -> &'a str {
        let text = str::from_utf8(self.get_bytes(None, tag)).unwrap_or_default();
        text.split('\\').next().unwrap_or_default().trim_matches([' ', '\0'])
    }

    /// Returns the first value of a decimal or integer string. A value that is not a finite number is an error.
    pub fn get_number(&self, tag: Tag) -> Result<Option<f64>, Error> {
        let text = self.get_text(tag);
        if text.is_empty() {
            return Ok(None);
        }
        // Some writers use their locale's decimal comma.
        match text.replace(',', ".").parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Some(number)),
            _ => Err(Error::corrupt(format!("its element {tag} is \"{text:.16}\", which is not a number"))),
        }
    }

    pub fn get_u16(&self, tag: Tag) -> Option<u16> {
        self.decode_u16s(self.get_bytes(None, tag)).next()
    }

    /// Returns the value of `tag` in `sequence`, or at the top level for `None`. An absent element is empty.
    pub fn get_bytes(&self, sequence: Option<Tag>, tag: Tag) -> &'a [u8] {
        self.values.get(&(sequence, tag)).copied().unwrap_or_default()
    }

    /// Decodes `bytes` in the data set's byte order.
    pub fn decode_u16s(&self, bytes: &'a [u8]) -> impl Iterator<Item = u16> + use<'a> {
        let is_big_endian = self.is_big_endian;
        let words = bytes.as_chunks().0.iter();
        words
            .map(move |&word| if is_big_endian { u16::from_be_bytes(word) } else { u16::from_le_bytes(word) })
    }
}
