//! Visits the images in files, directories and ZIP files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use veilray_imaging::{ArchiveEntry, FileCollection, Format, visit_archive_images};
use veilray_storage::{FileList, list_files, sanitise_path};

use crate::error::Error;
use crate::files::{FileSignature, escape_path, read_image_file, read_signature};

const FILES_PER_THREAD: usize = 16;

/// Passes each image's name and bytes to `prepare`, on all threads, and each result to `visit`, in order.
///
/// Returns the number of files that were skipped as no images. A path in `roots` is never skipped.
pub fn visit_images<T: Send, E>(
    roots: &[PathBuf],
    prepare: impl Fn(&str, &[u8]) -> Result<T, Error> + Sync,
    mut visit: impl FnMut(String, Result<T, Error>) -> Result<(), E>,
) -> Result<usize, E> {
    let listings: Vec<Listing> = roots.iter().map(|root| Listing::new(root)).collect();
    let files: Vec<(&Listing, &PathBuf)> =
        listings.iter().flat_map(|listing| listing.paths.iter().map(move |path| (listing, path))).collect();
    let prefetch = |&(listing, path): &(&Listing, &PathBuf)| {
        is_single_image(path).then(|| {
            let mut results = Vec::new();
            let skipped_count =
                listing.read_file(path, &prepare, |name, result| results.push((name, result)));
            (results, skipped_count)
        })
    };
    let mut prefetched = files
        .chunks(FILES_PER_THREAD * rayon::current_num_threads())
        .flat_map(|chunk| chunk.par_iter().map(prefetch).collect::<Vec<_>>());

    let mut skipped_count = 0;
    for listing in &listings {
        let mut image_count = 0;
        skipped_count += listing.skipped_count;
        for (path, prefetched_file) in listing.paths.iter().zip(&mut prefetched) {
            let mut status = Ok(());
            let mut visit_until_error = |name, result| {
                image_count += 1;
                if status.is_ok() {
                    status = visit(name, result);
                }
            };
            skipped_count += match prefetched_file {
                Some((results, count)) => {
                    results.into_iter().for_each(|(name, result)| visit_until_error(name, result));
                    count
                }
                None => listing.read_file(path, &prepare, visit_until_error),
            };
            status?;
        }
        if image_count == 0 {
            visit(escape_path(listing.root), Err(Error::NoImages))?;
        }
    }
    Ok(skipped_count)
}

/// A ZIP file's images are read as they are visited, so that they are never all held. So is a pipe, which can be
/// read only once.
fn is_single_image(path: &Path) -> bool {
    path.is_file()
        && read_signature(path).is_ok_and(|signature| Format::detect(&signature.start, 0) != Ok(Format::Zip))
}

/// The files under one path that the user gave.
struct Listing<'a> {
    root: &'a Path,
    paths: Vec<PathBuf>,
    skipped_count: usize,
    is_directory: bool,
    collection: FileCollection,
}

impl<'a> Listing<'a> {
    fn new(root: &'a Path) -> Self {
        let FileList { paths, skipped_count } = list_files(root);
        let collection = FileCollection::from_paths(paths.iter().map(escape_path));
        Self { root, paths, skipped_count, is_directory: root.is_dir(), collection }
    }

    /// Visits the image at `path`, or those in it. Returns the number of files that it skipped.
    fn read_file<T>(
        &self,
        path: &Path,
        prepare: &impl Fn(&str, &[u8]) -> Result<T, Error>,
        mut visit: impl FnMut(String, Result<T, Error>),
    ) -> usize {
        let name = escape_path(path);
        let is_no_image =
            |FileSignature { start, length }| self.collection.classify_file(&name, &start, length).is_none();
        if self.is_directory && read_signature(path).is_ok_and(is_no_image) {
            return 1;
        }
        let result = match read_image_file(path) {
            Ok(file) if Format::detect(&file, 0) == Ok(Format::Zip) => {
                match read_archive(&name, &file, prepare, &mut visit) {
                    Ok(skipped_count) => return skipped_count,
                    Err(error) => Err(error.into()),
                }
            }
            Ok(file) => prepare(&name, &file),
            Err(error) => Err(error),
        };
        let is_report = |error: &Error| matches!(error, Error::Client(veilray_client::Error::Image(error)) if error.is_non_image_dicom());
        if self.is_directory && result.as_ref().is_err_and(is_report) {
            return 1;
        }
        visit(name, result);
        0
    }
}

fn read_archive<T>(
    archive_name: &str,
    archive: &[u8],
    prepare: &impl Fn(&str, &[u8]) -> Result<T, Error>,
    visit: &mut impl FnMut(String, Result<T, Error>),
) -> Result<usize, veilray_imaging::Error> {
    // A ZIP file may hold several entries of one name, and each needs a row of its own.
    let mut name_counts = HashMap::<PathBuf, usize>::new();
    visit_archive_images(archive, |ArchiveEntry { name, contents }| {
        let path = Path::new(archive_name).join(sanitise_path(Path::new(&name.replace('\\', "/"))));
        let name = match name_counts.entry(path.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => path.display().to_string(),
            count => format!("{}/{count}", path.display()),
        };
        let result = contents.map_err(Into::into).and_then(|file| prepare(&name, &file));
        visit(name, result);
    })
}
