//! Which entries of a ZIP file are treated as images.

mod common;

use common::*;
use veilray_imaging::{Error, MAX_FILE_COUNT, visit_archive_images};

const MODALITY_TAG: u32 = 0x0008_0060;

/// An archive of a DICOM image, a report, a truncated DICOM image and a viewer, with an optional DICOMDIR.
fn create_study_zip(dicomdir_path: Option<&str>) -> Vec<u8> {
    let image = DicomBuilder::monochrome(4, &[0, 100, 200, 400]).encode_file();
    let report = DicomBuilder::default().with_element(MODALITY_TAG, "CS", "SR").encode_file();
    let icon = encode_png(create_gradient());
    let mut files: Vec<(_, &[u8])> = vec![
        ("A/1", &image),
        ("A/2", &report),
        ("A/3", &image[..200]),
        ("view/logo.png", &icon),
        ("view.exe", b"MZ"),
        ("a.pdf", b"%PDF-1.4"),
    ];
    files.extend(dicomdir_path.map(|path| (path, &report[..])));
    create_zip(&files)
}

fn list_image_names(archive: &[u8]) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    visit_archive_images(archive, |entry| names.push(entry.name))?;
    Ok(names)
}

#[test]
fn archive_without_a_dicomdir_gives_images_of_any_format() {
    assert_eq!(list_image_names(&create_study_zip(None)).unwrap(), ["A/1", "A/3", "view/logo.png"]);
}

#[test]
fn archive_with_a_dicomdir_gives_only_dicom_images() {
    assert_eq!(list_image_names(&create_study_zip(Some("DICOMDIR"))).unwrap(), ["A/1", "A/3"]);
}

#[test]
fn dicomdir_applies_only_to_its_own_directory() {
    let archive = create_study_zip(Some("A/dicomdir"));
    assert_eq!(list_image_names(&archive).unwrap(), ["A/1", "A/3", "view/logo.png"]);
}

#[test]
fn decode_image_rejects_an_archive_of_multiple_images() {
    assert_eq!(get_decode_error(&create_study_zip(None)), Error::MultipleImages { count: 3 });
}

#[test]
fn archive_over_the_file_count_limit_is_rejected() {
    let names: Vec<_> = (0..=MAX_FILE_COUNT).map(|index| index.to_string()).collect();
    let files: Vec<_> = names.iter().map(|name| (&name[..], &b""[..])).collect();
    assert_eq!(list_image_names(&create_zip(&files)), Err(Error::CollectionTooLarge));
}
