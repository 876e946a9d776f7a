//! The files that users supply: images, models and data sets.

use std::fs;
use std::sync::LazyLock;

use tempfile::TempDir;
use veilray_datasets::{Dataset, DatasetSpec, Split};
use veilray_imaging::{ImageTransform, decode_image};
use veilray_model::Model;
use veilray_protocol::Colour;
use veilray_regression::{InProcessTransport, LogisticModel, TableSpec, TabularDataset};
use veilray_training::TrainingConfig;

use crate::input_spec::INPUT_SPEC;

/// Holds the image files that the seed CSV names.
static DATA_DIRECTORY: LazyLock<TempDir> = LazyLock::new(|| {
    let directory = TempDir::new().expect("the temporary directory is writable");
    for name in ["a.png", "b.png"] {
        fs::write(directory.path().join(name), "").expect("the temporary directory is writable");
    }
    directory
});

/// Parses `bytes` as every image format, DICOM and ZIP.
pub fn fuzz_image(bytes: &[u8]) {
    if let Ok(image) = decode_image(bytes, Colour::Grey) {
        let view = image.view(ImageTransform::default());
        assert!(view.width() > 0 && view.height() > 0);
        assert!(image.preprocess(&INPUT_SPEC).iter().flatten().all(|value| value.is_finite()));
    }
}

/// Parses `bytes` as a model file.
pub fn fuzz_model(bytes: &[u8]) {
    if let Ok(model) = Model::from_bytes(bytes) {
        assert_eq!(Model::from_bytes(&model.to_bytes()), Ok(model));
    }
}

/// Parses `bytes` as an ONNX file.
pub fn fuzz_onnx(bytes: &[u8]) {
    if let Ok(network) = veilray_onnx::parse_network(bytes, DATA_DIRECTORY.path()) {
        assert!(network.output_count() > 0);
    }
}

/// Parses `bytes` as a training configuration, a table, a logistic model, and a data set's CSV or `.npz` file.
pub fn fuzz_data(bytes: &[u8]) {
    let path = DATA_DIRECTORY.path().join(if bytes.starts_with(b"PK") { "data.npz" } else { "data.csv" });
    fs::write(&path, bytes).expect("the temporary directory is writable");
    drop(TrainingConfig::load(&path));
    if let Ok(table) =
        TabularDataset::open(&path, &TableSpec { target_column: "ill".into(), ..TableSpec::default() })
    {
        let kept_row_count = table.report.row_count - table.report.dropped_row_count;
        assert_eq!(table.split_rows(false, 0).get_row_count(), kept_row_count);
    }
    if let Ok(model) = LogisticModel::from_bytes(bytes) {
        fs::write(&path, "age,ward\n70,west\n").expect("the temporary directory is writable");
        drop(model.score_table(&path, None, None::<&InProcessTransport>));
    }
    let spec = DatasetSpec { path, test_fraction: Some(0.5), ..DatasetSpec::default() };
    if let Ok(dataset) = Dataset::open(&spec, Split::All) {
        let targets = dataset.get_targets(&dataset.get_labels());
        assert!(targets.iter().all(|targets| targets.len() == dataset.examples.len()));
    }
}
