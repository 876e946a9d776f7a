//! Small synthetic data sets.

use image::{GrayImage, Luma};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::temp_directory::TempDirectory;

/// Writes a 40 x 40 image of noise with a bright vertical band, a horizontal one, both or neither.
pub fn draw_bands(path: &str, [has_vertical_band, has_horizontal_band]: [bool; 2], rng: &mut ChaCha8Rng) {
    let is_in_band =
        |x, y| (has_vertical_band && (15..25).contains(&x)) || (has_horizontal_band && (15..25).contains(&y));
    GrayImage::from_fn(40, 40, |x, y| Luma([rng.random_range(0..100) + 150 * u8::from(is_in_band(x, y))]))
        .save(path)
        .unwrap();
}

/// Writes `data/{train,test}/{Band,normal}`, with 70 training and 10 test images in each class.
pub fn create_class_directories() -> TempDirectory {
    let directory = TempDirectory::new();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for index in 0..80 {
        let split = if index < 70 { "train" } else { "test" };
        draw_bands(&directory.path(&format!("data/{split}/Band/{index}.png")), [true, false], &mut rng);
        draw_bands(&directory.path(&format!("data/{split}/normal/{index}.png")), [false, true], &mut rng);
    }
    directory.write("data/train/Band/.DS_Store", "not an image");
    directory
}
