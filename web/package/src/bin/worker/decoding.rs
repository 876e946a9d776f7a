//! Decodes blobs. Formats other than PNG and JPEG go to the decoders module.

use std::cell::RefCell;
use std::rc::Rc;

use image::RgbaImage;
use js_sys::{Uint8Array, Uint16Array};
use serde::de::DeserializeOwned;
use veilray_client::Error;
use veilray_imaging::Error::{Corrupt, UnreadableFile};
use veilray_imaging::{Format, Image, SIGNATURE_BYTES, check_dimensions, decode_png_or_jpeg};
use veilray_package::{ImageOptions, WorkerMessage};
use veilray_protocol::Colour;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;
use web_sys::Blob;

use crate::host::{DecodersModule, Host};

/// A file that should hold an image: one of the user's, or an entry of an archive.
pub struct ImageFile {
    pub name: String,
    pub contents: Result<Blob, Error>,
}

struct CachedImage {
    id: u64,
    colour: Colour,
    image: Rc<Image>,
}

thread_local! {
    /// The last decoded image, if it has an id.
    static CACHE: RefCell<Option<CachedImage>> = const { RefCell::new(None) };
}

pub fn clear_cache() {
    CACHE.take();
}

/// Decodes `blob` in the mode `colour`, unless the image with `options.id` is cached in that mode.
pub async fn load_image(
    host: &Host,
    blob: &Blob,
    options: ImageOptions,
    colour: Colour,
) -> Result<Rc<Image>, Error> {
    let cached = CACHE.take().filter(|cached| Some(cached.id) == options.id && cached.colour == colour);
    let image = match (cached, options.raw_dimensions) {
        (Some(cached), _) => cached.image,
        (None, None) => decode_file(host, blob, colour).await?.into(),
        (None, Some([width, height])) => {
            check_dimensions(width, height)?;
            let bytes = read_blob(blob).await?.to_vec();
            let pixels = RgbaImage::from_raw(width, height, bytes).ok_or_else(create_size_error)?;
            Image::new(&pixels.into(), colour).into()
        }
    };
    CACHE.set(options.id.map(|id| CachedImage { id, colour, image: Rc::clone(&image) }));
    Ok(image)
}

/// Reads the first [`SIGNATURE_BYTES`] of `blob`, which determine its format.
pub async fn read_signature(blob: &Blob) -> Result<Vec<u8>, Error> {
    let signature = blob.slice_with_i32_and_i32(0, SIGNATURE_BYTES as i32).map_err(|_| UnreadableFile)?;
    Ok(read_blob(&signature).await?.to_vec())
}

pub async fn extract_archive(host: &Host, archive: &Blob) -> Result<Vec<ImageFile>, Error> {
    let (entries, message): (Vec<(String, Option<veilray_imaging::Error>)>, _) =
        call_decoders(host, archive, DecodersModule::extract_archive).await?;
    let files = entries.into_iter().enumerate().map(|(index, (name, error))| ImageFile {
        name,
        contents: error.map_or_else(|| Ok(message.get_attachment(index)), |error| Err(error.into())),
    });
    Ok(files.collect())
}

async fn decode_file(host: &Host, blob: &Blob, colour: Colour) -> Result<Image, Error> {
    if let Format::Png | Format::Jpeg = Format::detect(&read_signature(blob).await?, blob.size() as u64)? {
        return Ok(decode_png_or_jpeg(&read_blob(blob).await?.to_vec(), colour)?);
    }
    let ((width, height, metadata), message) =
        call_decoders(host, blob, |decoders, file| decoders.decode_image(file, colour == Colour::Rgb))
            .await?;
    let planes = message.get_attachment::<Uint16Array>(0).to_vec();
    Ok(Image::from_planes(width, height, planes, metadata).ok_or_else(create_size_error)?)
}

/// Applies `function` to `blob` in a new instance of the decoders module. A trap there means a corrupt image.
async fn call_decoders<T: DeserializeOwned>(
    host: &Host,
    blob: &Blob,
    function: impl Fn(&DecodersModule, &Uint8Array) -> Result<WorkerMessage, JsValue>,
) -> Result<(T, WorkerMessage), Error> {
    let decoders = host
        .load_decoders()
        .await
        .map_err(|_| Error::Network { reason: "the part that reads this file did not load".into() })?;
    let create_trap_error = || Corrupt { reason: "its decoder stopped, or ran out of memory".into() };
    let message = function(&decoders, &read_blob(blob).await?).map_err(|_| create_trap_error())?;
    let value =
        message.parse_value::<Result<T, veilray_imaging::Error>>().map_err(|_| create_trap_error())??;
    Ok((value, message))
}

async fn read_blob(blob: &Blob) -> Result<Uint8Array, Error> {
    Ok(Uint8Array::new(&JsFuture::from(blob.array_buffer()).await.map_err(|_| UnreadableFile)?))
}

fn create_size_error() -> veilray_imaging::Error {
    Corrupt { reason: "its pixels do not fit its size".into() }
}
