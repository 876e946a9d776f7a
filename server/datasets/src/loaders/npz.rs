//! Loads MedMNIST's `.npz` layout. `SPLIT_images` holds grey or RGB bytes, and `SPLIT_labels` holds a class index or a
//! multi-hot vector for each image.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;

use image::{DynamicImage, GrayImage, RgbImage};
use ndarray::{Array2, ArrayD, ArrayViewD};
use ndarray_npy::NpzReader;
use veilray_sdk::files::escape_path;

use crate::dataset::Dataset;
use crate::error::Error;
use crate::example::{Example, ImageSource};
use crate::spec::Split;

pub(super) fn load_dataset(path: &Path, split: Split) -> Result<Dataset, Error> {
    let file = File::open(path).map_err(|error| Error::read_file(path, error))?;
    let mut archive = NpzReader::new(file).map_err(|_| Error::invalid_data(path, "not a valid .npz file"))?;
    let array_names = archive.names().map_err(|error| Error::invalid_data(path, error))?;
    let mut examples = Vec::new();
    if split.includes(Split::Development) {
        examples.extend(read_examples(&mut archive, path, "train")?);
        examples.extend(read_examples(&mut archive, path, "val")?);
    }
    if split.includes(Split::Test) && array_names.iter().any(|name| name.starts_with("test_")) {
        examples.extend(read_examples(&mut archive, path, "test")?);
    }
    Ok(Dataset { path: path.into(), class_names: None, examples, has_splits: true })
}

fn read_examples(
    archive: &mut NpzReader<File>,
    path: &Path,
    split_name: &str,
) -> Result<Vec<Example>, Error> {
    let images_name = format!("{split_name}_images");
    let labels_name = format!("{split_name}_labels");
    let create_error =
        |array_name: &str, reason: &dyn Display| Error::invalid_data(path, format!("{array_name}: {reason}"));
    let images: ArrayD<u8> =
        archive.by_name(&images_name).map_err(|error| create_error(&images_name, &error))?;
    let labels: Array2<u8> =
        archive.by_name(&labels_name).map_err(|error| create_error(&labels_name, &error))?;
    if images.shape().first() != Some(&labels.nrows()) {
        let reason = format!(
            "it has {} rows; expected one for each image in shape {:?}",
            labels.nrows(),
            images.shape()
        );
        return Err(create_error(&labels_name, &reason));
    }
    let mut examples = Vec::new();
    for (index, (pixels, label_row)) in images.outer_iter().zip(labels.rows()).enumerate() {
        let class_indices = match label_row.len() {
            1 => vec![label_row[0].into()],
            label_count => (0..label_count).filter(|&label_index| label_row[label_index] != 0).collect(),
        };
        let image = convert_to_image(&pixels).ok_or_else(|| {
            let reason = format!("each image has shape {:?}; expected [H, W] or [H, W, 3]", pixels.shape());
            create_error(&images_name, &reason)
        })?;
        let name = format!("{} {images_name}[{index}]", escape_path(path));
        examples.push(Example::new(name, Some(class_indices), ImageSource::Memory(image)));
    }
    Ok(examples)
}

fn convert_to_image(pixels: &ArrayViewD<u8>) -> Option<DynamicImage> {
    let bytes = pixels.iter().copied().collect();
    match *pixels.shape() {
        [height @ (1..), width @ (1..)] => {
            GrayImage::from_raw(width as u32, height as u32, bytes).map(Into::into)
        }
        [height @ (1..), width @ (1..), 3] => {
            RgbImage::from_raw(width as u32, height as u32, bytes).map(Into::into)
        }
        _ => None,
    }
}
