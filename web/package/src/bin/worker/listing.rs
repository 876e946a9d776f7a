//! Lists the images among the user's files, with a thumbnail of each.

use veilray_client::Error;
use veilray_imaging::Error::CollectionTooLarge;
use veilray_imaging::{FileCollection, Format, ImageTransform, MAX_FILE_COUNT};
use veilray_package::{Event, ImageEntry, ImageOptions, WorkerMessage};
use veilray_protocol::Colour;
use web_sys::Blob;

use crate::decoding::{self, ImageFile};
use crate::host::Host;
use crate::preview::{PREVIEW_SIDE, render_to_fit};

const THUMBNAIL_SIDE: usize = 192;

/// Emits an event for each image and each failure in the blobs attached to `message`, whose paths are `paths`.
///
/// If there are several files, those that are not images, such as a CD's viewer and reports, are skipped.
pub async fn list_images(host: &Host, message: &WorkerMessage, paths: Vec<String>) -> Result<(), Error> {
    if paths.len() > MAX_FILE_COUNT {
        return Err(CollectionTooLarge.into());
    }
    let collection = FileCollection::from_paths(&paths);
    let is_single_file = paths.len() == 1;
    for (index, name) in paths.into_iter().enumerate() {
        let blob: Blob = message.get_attachment(index);
        let format = decoding::read_signature(&blob)
            .await
            .map(|signature| collection.classify_file(&name, &signature, blob.size() as u64));
        let files = match format {
            Ok(None) if !is_single_file => continue,
            Ok(Some(Ok(Format::Zip))) => decoding::extract_archive(host, &blob)
                .await
                .unwrap_or_else(|error| vec![ImageFile { name, contents: Err(error) }]),
            Ok(Some(Err(error))) => vec![ImageFile { name, contents: Err(error.into()) }],
            _ => vec![ImageFile { name, contents: Ok(blob) }],
        };
        // A single image is previewed next, and at the same size the preview reuses the cached resampling.
        let side = if is_single_file && files.len() == 1 { PREVIEW_SIDE } else { THUMBNAIL_SIDE };
        for file in files {
            emit_entry(host, file, is_single_file, side).await;
        }
    }
    Ok(())
}

async fn emit_entry(host: &Host, ImageFile { name, contents }: ImageFile, is_single_file: bool, side: usize) {
    let id = (js_sys::Math::random() * js_sys::Number::MAX_SAFE_INTEGER) as u64;
    decoding::clear_cache();
    let options = ImageOptions { id: Some(id), ..ImageOptions::default() };
    let decoded = async {
        let blob = contents?;
        Ok((decoding::load_image(host, &blob, options, Colour::Grey).await?, blob))
    };
    host.emit(match decoded.await {
        Ok((image, blob)) => {
            let (thumbnail_width, pixels) = render_to_fit(&image.view(ImageTransform::default()), side);
            let entry = ImageEntry { id, name, metadata: image.metadata, thumbnail_width };
            WorkerMessage::new(&Event::ImageFound(entry), [pixels, blob.into()])
        }
        Err(Error::Image(error)) if !is_single_file && error.is_non_image_dicom() => return,
        Err(error) => WorkerMessage::new(&Event::FileFailed { name, problem: error.into() }, []),
    });
}
