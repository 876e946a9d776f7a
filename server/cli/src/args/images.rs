//! The flags that say which images to read, and how to preprocess them.

use std::path::PathBuf;

use veilray_imaging::Error::Misoriented;
use veilray_protocol::Problem;
use veilray_sdk::{Error, ImageOptions, ImageTransform, Orientation};

use super::backbone::BackboneArgs;
use crate::output::errors::add_flag_hint;

#[derive(clap::Args)]
pub struct ImageArgs {
    /// DICOM, PNG, JPEG, TIFF, BMP or WebP files; or directories or ZIP files of them; or, for a table's model, CSV files
    #[arg(required = true)]
    pub files: Vec<PathBuf>,
    /// The patient's age in years, which a model that states ages needs [default: a DICOM file's own]
    #[arg(long, value_name = "YEARS", value_parser = parse_age)]
    pub age: Option<f64>,
    /// Use --age even where a DICOM file states another age
    #[arg(long, requires = "age")]
    override_age: bool,
    /// Turn each image clockwise first
    #[arg(long, value_name = "DEGREES", value_parser = ["90", "180", "270"])]
    rotate: Option<String>,
    /// Swap black and white first
    #[arg(long)]
    invert: bool,
    #[command(flatten)]
    pub backbones: BackboneArgs,
}

fn parse_age(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|age| (0.0..150.0).contains(age))
        .ok_or("give a number of years, such as 3 or 1.5")
}

impl ImageArgs {
    pub fn to_options(&self) -> ImageOptions {
        let degrees = self.rotate.as_ref().and_then(|degrees| degrees.parse::<u16>().ok()).unwrap_or(0);
        let orientation = Orientation { quarter_turns: (degrees / 90) as u8, invert: self.invert };
        ImageOptions {
            age: self.age,
            override_age: self.override_age,
            transform: ImageTransform::default().then(orientation),
        }
    }

    /// As [`add_flag_hint`]. The hint for a misoriented image depends on the `--rotate` and `--invert` already given.
    pub fn describe_error(&self, error: Error) -> Problem {
        let orientation_hint = match &error {
            Error::Client(veilray_client::Error::Image(Misoriented { correction })) => {
                format_orientation_hint(self.to_options().transform.then(*correction).orientation)
            }
            _ => String::new(),
        };
        let mut problem = add_flag_hint(&error.into());
        problem.message += &orientation_hint;
        problem
    }
}

fn format_orientation_hint(Orientation { quarter_turns, invert }: Orientation) -> String {
    let degrees = 90 * u16::from(quarter_turns);
    match (degrees, invert) {
        (0, false) => ", by leaving out --rotate and --invert".into(),
        (0, true) => ", as with --invert".into(),
        (_, false) => format!(", as with --rotate {degrees}"),
        (_, true) => format!(", as with --rotate {degrees} --invert"),
    }
}
