//! Extracts the images from a ZIP file, in memory.

use std::io::Read;

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord};

use super::collection::FileCollection;
use super::detection::{Format, SIGNATURE_BYTES};
use super::dicom;
use super::file_name::escape_file_name;
use crate::error::Error;
use crate::limits::{MAX_ARCHIVE_BYTES, MAX_FILE_BYTES, MAX_FILE_COUNT};

/// An image file in an archive.
pub struct ArchiveEntry {
    /// The entry's escaped path. It is for display only: nothing is written to it.
    pub name: String,
    /// The decompressed file, or the reason that it could not be extracted.
    pub contents: Result<Vec<u8>, Error>,
}

/// Calls `visit` for each image in the ZIP file `file`, in archive order.
///
/// Returns the number of files that were skipped, such as viewer programs, reports and DICOMDIR.
pub fn visit_archive_images(file: &[u8], mut visit: impl FnMut(ArchiveEntry)) -> Result<usize, Error> {
    let archive = ZipArchive::from_slice(file).map_err(Error::corrupt)?;
    let get_name = |record: &ZipFileHeaderRecord| escape_file_name(record.file_path().as_ref());
    let records = archive.entries().take(MAX_FILE_COUNT).map_while(Result::ok);
    let collection = FileCollection::from_paths(records.map(|record| get_name(&record)));
    let mut remaining_bytes = MAX_ARCHIVE_BYTES;
    let mut skipped_count = 0;
    for (index, record) in archive.entries().enumerate() {
        let record = record.map_err(Error::corrupt)?;
        if index >= MAX_FILE_COUNT {
            return Err(Error::CollectionTooLarge);
        }
        if record.is_dir() {
            continue;
        }
        let name = get_name(&record);
        let mut contents = Vec::new();
        let is_image = archive.get_entry(record.wayfinder()).map_err(Error::corrupt).and_then(|entry| {
            let reader = entry.verifying_reader(create_decompressor(&record, entry.data())?);
            let classify_file =
                |header: &[u8]| collection.classify_file(&name, header, record.uncompressed_size_hint());
            read_if_image(reader, classify_file, &mut contents)
        });
        // Failed and skipped entries count too, so that the limit bounds all decompression.
        remaining_bytes = remaining_bytes.checked_sub(contents.len()).ok_or(Error::CollectionTooLarge)?;
        if is_image == Ok(false) {
            skipped_count += 1;
        } else {
            visit(ArchiveEntry { name, contents: is_image.map(|_| contents) });
        }
    }
    Ok(skipped_count)
}

/// Returns the image file in the ZIP file `file`, which must contain exactly one.
pub(super) fn extract_single_image(file: &[u8]) -> Result<Vec<u8>, Error> {
    let mut contents = Err(Error::NotAnImage);
    let mut count = 0;
    visit_archive_images(file, |entry| {
        contents = entry.contents;
        count += 1;
    })?;
    if count > 1 { Err(Error::MultipleImages { count }) } else { contents }
}

fn create_decompressor<'a>(
    record: &ZipFileHeaderRecord,
    data: &'a [u8],
) -> Result<Box<dyn Read + 'a>, Error> {
    if record.flags().is_encrypted() {
        return Err(Error::unsupported_archive("a ZIP file with a password"));
    }
    match record.compression_method() {
        CompressionMethod::STORE => Ok(Box::new(data)),
        CompressionMethod::DEFLATE => Ok(Box::new(DeflateDecoder::new(data))),
        _ => Err(Error::unsupported_archive("a ZIP file with a rare compression")),
    }
}

/// Reads an entry into `contents`, and returns whether it is an image. Stops early if its signature rules that out.
fn read_if_image(
    mut reader: impl Read,
    classify_file: impl Fn(&[u8]) -> Option<Result<Format, Error>>,
    contents: &mut Vec<u8>,
) -> Result<bool, Error> {
    reader.by_ref().take(SIGNATURE_BYTES as u64).read_to_end(contents).map_err(Error::corrupt)?;
    let format = match classify_file(contents) {
        None => return Ok(false),
        Some(Ok(Format::Zip)) => return Err(Error::unsupported_archive("a ZIP file within a ZIP file")),
        Some(format) => format?,
    };
    reader.take(MAX_FILE_BYTES as u64).read_to_end(contents).map_err(Error::corrupt)?;
    Ok(format != Format::Dicom || dicom::may_contain_image(contents))
}
