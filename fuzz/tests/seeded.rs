//! Runs each fuzz target on random mutations of its seeds. If `VEILRAY_CORPUS` is set, writes the seeds there too.

#[path = "../../shared/imaging/tests/common/encoders.rs"]
#[allow(dead_code)]
mod encoders;

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use veilray_model::{Layer, Model, Network, Op, WindowAxis};
use veilray_protocol::Digest;

const MUTATION_COUNT: u32 = 1500;
const MAX_SEED_FILE_BYTES: u64 = 70_000;
/// The length of the prefix that holds most formats' headers.
const HEADER_BYTES: usize = 600;
const TRUNCATION_PROBABILITY: f64 = 0.125;

fn resolve_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read_seed_files(directory: &str, extension: &str) -> Vec<Vec<u8>> {
    let entries = resolve_repository_path(directory).read_dir().unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| {
        path.extension() == Some(extension.as_ref()) && path.metadata().unwrap().len() < MAX_SEED_FILE_BYTES
    });
    assert!(!paths.is_empty(), "{directory} has no .{extension} files");
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

fn write_corpus(directory: &Path, seeds: &[Vec<u8>]) {
    fs::create_dir_all(directory).unwrap();
    for seed in seeds {
        fs::write(directory.join(Digest::hash_bytes(seed).to_string()), seed).unwrap();
    }
}

/// A mutation overwrites one byte of a seed's header and one byte anywhere, and sometimes truncates it.
fn run_mutations(target_name: &str, target: fn(&[u8]), seeds: &[Vec<u8>]) {
    if let Some(corpus_directory) = std::env::var_os("VEILRAY_CORPUS") {
        write_corpus(&Path::new(&corpus_directory).join(target_name), seeds);
    }
    seeds.iter().for_each(|seed| target(seed));
    let config = Config {
        cases: MUTATION_COUNT,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let truncations = prop::option::weighted(TRUNCATION_PROBABILITY, any::<Index>());
    let mutations = (0..seeds.len(), any::<[(Index, u8); 2]>(), truncations);
    let result = TestRunner::new(config).run(&mutations, |(seed_index, writes, truncation)| {
        let mut bytes = seeds[seed_index].clone();
        let length = bytes.len();
        for ((offset, byte), prefix_length) in writes.into_iter().zip([length.min(HEADER_BYTES), length]) {
            bytes[offset.index(prefix_length)] = byte;
        }
        bytes.truncate(truncation.map_or(length, |end| end.index(length)));
        target(&bytes);
        Ok(())
    });
    result.unwrap();
}

#[test]
fn mutated_images_do_not_panic() {
    let image = image::GrayImage::from_fn(24, 20, |x, y| image::Luma([(x * 7 + y * y / 4) as u8]));
    let mut seeds: Vec<_> =
        encoders::encode_in_all_formats(&image).into_iter().map(|(_, file)| file).collect();
    seeds.extend(read_seed_files("e2e/pydicom/fixtures", "dcm"));
    run_mutations("image", veilray_fuzz::fuzz_image, &seeds);
}

#[test]
fn mutated_messages_do_not_panic() {
    run_mutations("message", veilray_fuzz::fuzz_message, &veilray_fuzz::generate_seed_messages().unwrap());
}

#[test]
fn mutated_model_files_do_not_panic() {
    let bundled_file = fs::read(resolve_repository_path("server/cli/models/modality.safetensors")).unwrap();
    let bundled_model = Model::from_bytes(&bundled_file).unwrap();
    let pool = Op::AveragePool {
        window: [WindowAxis::new(14, 14, 0); 2],
        count_include_pad: true,
        ceil_mode: false,
    };
    let mut network = Network::new(bundled_model.network().shapes()[0]);
    network.push(Layer::new("pool", &[0], pool)).unwrap();
    network.push(Layer::new("dense", &[1], Op::Dense).with_weights(vec![0.5; 24], vec![0.0; 6])).unwrap();
    let small_model = Model::new(bundled_model.metadata().clone(), network, vec![1.0; 3]).unwrap();
    run_mutations("model", veilray_fuzz::fuzz_model, &[small_model.to_bytes(), bundled_file]);
}

#[test]
fn mutated_onnx_files_do_not_panic() {
    run_mutations("onnx", veilray_fuzz::fuzz_onnx, &read_seed_files("e2e/pytorch/fixtures", "onnx"));
}

#[test]
fn mutated_data_files_do_not_panic() {
    let mut npz = ndarray_npy::NpzWriter::new(std::io::Cursor::new(Vec::new()));
    for split in ["train", "val", "test"] {
        npz.add_array(format!("{split}_images"), &ndarray::Array3::<u8>::ones((2, 3, 3))).unwrap();
        npz.add_array(format!("{split}_labels"), &ndarray::array![[0u8], [1]]).unwrap();
    }
    let mut seeds = read_seed_files("server/training/architectures", "toml");
    seeds.extend([
        npz.finish().unwrap().into_inner(),
        "image,label,patient,split\na.png,A|B,1,train\n\"b.png\",No Finding,2,test\n".into(),
        "A title\rage;bmi;ward;ill\r61;26,9;east;yes\r39;1.250;\"west\";no\r45;NA;east;no\r".into(),
    ]);
    seeds.extend(read_seed_files("server/cli/tests/fixtures/format-1", "json"));
    run_mutations("data", veilray_fuzz::fuzz_data, &seeds);
}
