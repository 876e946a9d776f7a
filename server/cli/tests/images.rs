//! Real X-rays in every form, and the wrong pictures, through the bundled models' checks.

mod common;

use common::images::forms::*;
use common::*;
use image::{DynamicImage, GrayImage, ImageFormat, Luma};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use serde_json::Value;
use veilray_client::{Error, Prediction, Scan};
use veilray_engine::Model;
use veilray_imaging::Error::Misoriented;
use veilray_imaging::{Framing, Orientation, Picture, decode};
use veilray_lab::{DataSpec, Dataset, Split};
use veilray_protocol::Colour::Grey;

const CHEST_MODELS: [(&str, &str); 3] =
    [("pneumonia", "pneumonia"), ("pneumonia-28", "pneumonia"), ("chest14", "nih_64.npz")];

fn predict(model: &Model, scan: Scan) -> Result<Prediction, Error> {
    Ok(Prediction::new(
        model.description(),
        model.network().forward(&scan.validate_image(&model.description().input, model.screen())?),
    ))
}

fn test_split(name: &str) -> Option<Dataset> {
    Some(Dataset::open(&DataSpec { path: data(name)?.into(), ..DataSpec::default() }, Split::Test).unwrap())
}

/// The share for which `holds`, which is printed too.
fn share<T: Sync>(what: &str, items: &[T], holds: impl Fn(&T) -> bool + Sync) -> f64 {
    let count = items.par_iter().filter(|item| holds(item)).count();
    println!("{what}: {count} of {}", items.len());
    count as f64 / items.len() as f64
}

#[test]
fn every_dicom_file_matches_what_pydicom_shows() {
    let Some(folder) = data("xrays") else { return };
    let files: Vec<_> =
        std::fs::read_dir(format!("{folder}/dicom")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 13);
    for path in files {
        let standardised = |file: &[u8]| {
            let shades = decode(file, Grey)?.view(Framing::default()).resize(224, 224);
            veilray_imaging::normalise(shades, &veilray_protocol::Normalisation::Standardise)
        };
        let (file, name) = (std::fs::read(&path).unwrap(), path.file_stem().unwrap().display());
        let expected =
            standardised(&std::fs::read(format!("{folder}/expected/{name}.png")).unwrap()).unwrap();
        let correlation = standardised(&file).unwrap().iter().zip(&expected).map(|(a, b)| a * b).sum::<f32>()
            / expected.len() as f32;
        println!("{name}: {correlation}");
        assert!(correlation > 0.99, "{name}");
        assert!(standardised(&file[132..]) == standardised(&file), "{name} with no preamble");
        assert_eq!(standardised(&file[..file.len() * 3 / 4]).unwrap_err().code(), "damaged_image", "{name}");
    }
}

#[test]
fn one_xray_in_every_form_gets_one_answer() {
    let originals = data("xrays/originals").into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let paths: Vec<_> = originals.map(|entry| entry.unwrap().path()).chain([root().join(SAMPLE)]).collect();
    paths.par_iter().for_each(|path| {
        let (grey, adult) = (
            image::open(path).unwrap().to_luma8(),
            path.file_name().unwrap().as_encoded_bytes().starts_with(b"000"),
        );
        let mut files = forms(&grey);
        for (shade, format) in
            [(0, ImageFormat::Png), (255, ImageFormat::Png), (40, ImageFormat::Png), (0, ImageFormat::Jpeg)]
        {
            files.push(("letterboxed", saved(framed(&grey, 90, shade), format)));
        }
        let model = read_bundled_model(if adult { "chest14" } else { "pneumonia" });
        let answer = |file: &[u8]| predict(&model, Scan::whole(&decode(file, Grey).unwrap(), None)).unwrap();
        let expected = answer(&std::fs::read(path).unwrap());
        for (name, file) in files {
            let actual = answer(&file);
            let gap = actual
                .scores
                .values()
                .zip(expected.scores.values())
                .map(|(a, b)| (a - b).abs())
                .fold(0.0, f64::max);
            assert!(
                gap < 0.03 && actual.label == expected.label,
                "{} as {name}: {actual:?} != {expected:?}",
                path.display()
            );
        }
    });
}

#[test]
fn chest_xrays_pass_and_turned_or_negative_ones_are_caught() {
    for (name, set) in CHEST_MODELS {
        let Some(dataset) = test_split(set) else { continue };
        let (model, pictures): (_, Vec<_>) = (
            read_bundled_model(name),
            dataset.examples.par_iter().map(|example| example.picture(Grey).unwrap()).collect(),
        );
        let admit = |picture, framing| {
            Scan { framing, ..Scan::whole(picture, None) }
                .validate_image(&model.description().input, model.screen())
        };
        let pictures: Vec<_> = pictures.iter().collect();
        assert!(
            share(&format!("{name} passes"), &pictures, |picture| admit(picture, Framing::default()).is_ok())
                >= 0.99
        );
        let wrong: Vec<_> = Orientation::all()
            .skip(1)
            .flat_map(|way| pictures.iter().map(move |&picture| (picture, Framing::default().then(way))))
            .collect();
        let mended = |&(picture, framing): &(_, Framing)| matches!(admit(picture, framing), Err(Error::Image(Misoriented { mend })) if framing.then(mend) == Framing::default());
        assert!(share(&format!("{name} offers the right mending"), &wrong, mended) >= 0.98);
    }
}

#[test]
fn other_pictures_are_turned_away() {
    let (folder, mut rng) = (Folder::new(), ChaCha8Rng::seed_from_u64(1));
    GrayImage::from_pixel(300, 300, Luma([90])).save(folder.path("blank.png")).unwrap();
    for index in 0..40 {
        let side = [4, 12, 64, 300][index % 4];
        let noise = DynamicImage::from(GrayImage::from_fn(side, side, |_, _| Luma([rng.random()])));
        noise
            .resize_exact(300, 300, image::imageops::Triangle)
            .save(folder.path(&format!("{index}.png")))
            .unwrap();
    }
    let medical = test_split("medical_mnist_28.npz");
    for (name, _) in CHEST_MODELS {
        for (source, count) in [(Some(folder.path("")), 41), (data("not-chest"), 6)] {
            let Some(source) = source else { continue };
            let age = if name == "chest14" { "40" } else { "3" };
            let lines =
                run(&["predict", &source, "--plain", "--model", name, "--age", age, "--override-age"]).1;
            let refused = |line: &&Value| ["not_a_chest_xray", "blank_image"].contains(&get_error_code(line));
            assert_eq!(lines.iter().filter(refused).count(), count, "{name}: {lines:?}");
        }
        let Some(medical) = &medical else { continue };
        // Judged as if large, so that it is not their size that turns them away.
        let (model, others): (_, Vec<_>) = (
            read_bundled_model(name),
            medical.examples.iter().filter(|example| example.classes != Some(vec![2])).collect(),
        );
        let spec = veilray_protocol::InputSpec { height: 1, width: 1, ..model.description().input.clone() };
        let refused = |example: &&veilray_lab::Example| {
            let picture = example.picture(Grey).unwrap();
            veilray_imaging::screen::check(
                &Scan::whole(&picture, None).view(&spec),
                model.screen().unwrap(),
                &spec,
            )
            .is_err()
        };
        assert!(share(&format!("{name} refuses Medical MNIST"), &others, refused) >= 0.99);
    }
}

/// A phone's picture of a screen: in perspective, in a dark surround, with glare, moire and a tone curve.
fn photograph(picture: &Picture, rng: &mut impl RngExt) -> Picture {
    const SIDE: usize = 448;
    let shown = picture.view(Framing::default()).resize(SIDE, SIDE);
    let mut within = |limit: f32| rng.random_range(-limit..limit);
    let ([keystone_x, keystone_y], (sin, cos), zoom) =
        ([within(0.08), within(0.08)], within(0.06).sin_cos(), 1.05 + within(0.07));
    let (glare, [glare_x, glare_y], gamma) =
        (0.15 + within(0.15), [within(0.8), within(0.8)], within(0.25).exp());
    let [stripes_x, stripes_y] = [within(120.0), within(120.0)];
    let photo = GrayImage::from_fn(SIDE as u32, SIDE as u32, |column, row| {
        let [x, y] = [column, row].map(|at| at as f32 / SIDE as f32 * 2.0 - 1.0);
        let depth = zoom / (1.0 + keystone_x * x + keystone_y * y);
        let at = [cos * x - sin * y, sin * x + cos * y].map(|at| (at * depth + 1.0) / 2.0 * SIDE as f32);
        let lit = if at.iter().all(|at| (0.0..SIDE as f32).contains(at)) {
            shown[at[1] as usize * SIDE + at[0] as usize]
        } else {
            0.03
        };
        let moire = 1.0 + 0.04 * (stripes_x * x + stripes_y * y + 20.0 * x * y).sin();
        let spot = glare * (-((x - glare_x).powi(2) + (y - glare_y).powi(2)) / 0.15).exp();
        Luma([(255.0 * (0.05 + 0.85 * lit.powf(gamma) * moire + spot + within(0.015))) as u8])
    });
    Picture::new(&photo.into(), Grey)
}

#[test]
fn a_photograph_of_a_screen_changes_its_label_no_more_often_than_documented() {
    let Some(dataset) = test_split("pneumonia") else { return };
    for name in ["pneumonia", "pneumonia-28"] {
        let model = read_bundled_model(name);
        let outcome = |(seed, example): (usize, &veilray_lab::Example)| {
            let picture = example.picture(Grey).unwrap();
            let photo = photograph(&picture, &mut ChaCha8Rng::seed_from_u64(seed as u64));
            let label = Prediction::new(
                model.description(),
                model.network().forward(&picture.input(&model.description().input).unwrap()),
            )
            .label;
            let prediction = predict(&model, Scan::whole(&photo, None)).ok();
            prediction.map(|prediction| (prediction.label == label, prediction.uncertain.is_empty()))
        };
        let outcomes: Vec<_> = dataset.examples.par_iter().enumerate().map(outcome).collect();
        share(&format!("{name} refuses photographs"), &outcomes, Option::is_none);
        assert!(
            share(&format!("{name} keeps or refuses"), &outcomes, |outcome| outcome
                .is_none_or(|(kept, _)| kept))
                >= 0.88
        );
        assert!(
            share(&format!("{name} changes with no doubt"), &outcomes, |outcome| *outcome
                == Some((false, true)))
                <= 0.05
        );
    }
}

#[test]
fn a_file_that_states_a_lateral_view_is_rejected() {
    let sample = image::open(root().join(SAMPLE)).unwrap().to_luma16();
    let values: Vec<u16> = sample.iter().map(|value| value >> 4).collect();
    let directory = Folder::new();
    let lateral = directory
        .write("IM2", Dicom::grey(sample.width() as u16, &values).with(0x0018_5101, "CS", "LL").file());
    assert!(fail(&["predict", &lateral, "--age=3"]).contains("from the side"));
}

#[test]
fn a_turned_negative_is_refused_with_the_flags_that_mend_it() {
    let (folder, mut turned) = (Folder::new(), image::open(root().join(SAMPLE)).unwrap().rotate90());
    turned.invert();
    let file = folder.write("turned.png", saved(turned, ImageFormat::Png));
    for given in [&[][..], &["--rotate", "90"]] {
        assert!(
            fail(&[&["predict", &file, "--model=pneumonia-28", "--age=3"], given].concat())
                .ends_with("--rotate 270 --invert")
        );
    }
    let mended =
        succeed(&["predict", &file, "--model=pneumonia-28", "--age=3", "--rotate", "270", "--invert"]);
    assert_logits_match(
        &mended["logits"],
        &succeed(&["predict", SAMPLE, "--plain", "--model=pneumonia-28", "--age=3"])["logits"],
    );
}

#[test]
fn a_folder_or_a_zip_gives_a_line_for_each_picture() {
    let (folder, sample) = (Folder::new(), std::fs::read(root().join(SAMPLE)).unwrap());
    let files: [(_, &[u8]); 4] = [
        ("cd/a/scan", &sample),
        ("cd/b/cut.png", &sample[..999]),
        ("cd/read.me", b"Hello"),
        ("cd/report.pdf", b"%PDF-"),
    ];
    files.iter().for_each(|(name, bytes)| drop(folder.write(name, bytes)));
    for source in [folder.path("cd"), folder.write("cd.zip", zip(&files))] {
        let (success, lines) = run(&["predict", &source, "--plain", "--age=3"]);
        assert_eq!(
            (success, lines.iter().map(get_error_code).collect::<Vec<_>>()),
            (false, vec!["", "damaged_image"])
        );
        assert!(lines[0]["file"].as_str().unwrap().ends_with("cd/a/scan"));
    }
    assert!(fail(&["predict", &folder.write("none.zip", zip(&files[2..]))]).contains("holds no picture"));
}
