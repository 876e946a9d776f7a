//! The `encrypt` command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use veilray_sdk::files::escape_path;
use veilray_sdk::offline::{QueryWriter, get_default_index_path, read_key_file};
use veilray_sdk::{Error, ImagePreprocessor, PreparedImage, visit_images};

use crate::args::images::ImageArgs;
use crate::args::key::{IndexArg, add_key_path};
use crate::output::errors::UsageError;
use crate::output::printer::Output;
use crate::output::result_printer::ResultPrinter;
use crate::output::tally::RowFailure;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    images: ImageArgs,
    /// A secret.key or a public.key, from keygen
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The directory for the queries, which get random names; an image whose query is there is not encrypted again
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    index: IndexArg,
}

pub fn run(args: Args, output: Output) -> Result<ExitCode> {
    let key = read_key_file(&args.key).map_err(|error| add_key_path(error, &args.key))?;
    let model = (key.manifest().metadata(), key.manifest().ood_detector());
    let preprocessor = ImagePreprocessor::new([model], &args.images.backbones.create_store())?;
    let mut writer = match QueryWriter::open(key, &args.key, args.index.index_path.as_deref(), &args.out) {
        Err(error @ Error::ExposedIndex { .. }) => {
            return Err(anyhow!(error).context(UsageError("unsafe --out")));
        }
        writer => writer?,
    };
    let mut printer = ResultPrinter::new(output);
    let options = args.images.to_options();
    let encrypt_image = |name: String, image: Result<PreparedImage, Error>| {
        let result = match image {
            Ok(image) => Ok(writer.write_query(&name, &image)?),
            Err(error) => Err(RowFailure::Rejected(args.images.describe_error(error))),
        };
        printer.print_written_file(name.into(), result)
    };
    let skipped_count = visit_images(
        &args.images.files,
        |_, file| preprocessor.prepare_image(file, &options),
        encrypt_image,
    )?;
    printer.tally.skipped_count = skipped_count;
    let index_path = args.index.index_path.unwrap_or_else(|| get_default_index_path(&args.key));
    eprintln!("{} names each query's image; keep it from the evaluator.", escape_path(index_path));
    Ok(printer.tally.print_summary("encrypted"))
}
