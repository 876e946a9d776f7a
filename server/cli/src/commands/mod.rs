//! One module for each command but `serve`: its flags, and the calls that it makes.

mod audit;
mod bench;
mod curve;
mod decrypt;
mod encrypt;
mod eval;
mod evaluate;
mod fit;
mod import;
mod inspect;
mod keygen;
mod load;
mod models;
mod predict;
mod site;
mod train;

use std::process::ExitCode;

use crate::output::printer::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Classify image files, or a table's rows, encrypted
    Predict(predict::Args),
    /// Score a model on a data set's test split, in plain and encrypted
    Eval(eval::Args),
    /// Time each encrypted step
    Bench(bench::Args),
    /// Time many clients at once against your own server
    Load(load::Args),
    /// Train a model on labelled images
    Train(train::Args),
    /// Fit a logistic regression on an encrypted table, or a new last layer on encrypted images
    Fit(fit::Args),
    /// Test how well a model gives its training images away
    Audit(audit::Args),
    /// Train at several privacy budgets, and plot each model's encrypted accuracy
    Curve(curve::Args),
    /// Make a model from a network that PyTorch exported as ONNX
    Import(import::Args),
    /// Show how a model runs on encrypted data, layer by layer
    Inspect(inspect::Args),
    /// List the bundled models
    Models,
    /// Make a secret key, a public key and evaluation keys, as files
    Keygen(keygen::Args),
    /// Encrypt images into query files, with the secret or the public key
    Encrypt(encrypt::Args),
    /// Answer query files, with the evaluation keys alone
    Evaluate(evaluate::Args),
    /// Read answer files, or turn query files back into images, with the secret key
    Decrypt(decrypt::Args),
    /// Write the page as static files, to host apart from the evaluator
    Site(site::Args),
}

impl Command {
    pub fn run(self, output: Output) -> anyhow::Result<ExitCode> {
        match self {
            Self::Predict(args) => return predict::run(args, output),
            Self::Eval(args) => return eval::run(args, output),
            Self::Encrypt(args) => return encrypt::run(args, output),
            Self::Evaluate(args) => return evaluate::run(args, output),
            Self::Decrypt(args) => return decrypt::run(args, output),
            Self::Bench(args) => bench::run(args, output),
            Self::Load(args) => load::run(args, output),
            Self::Train(args) => train::run(args, output),
            Self::Fit(args) => fit::run(args, output),
            Self::Audit(args) => audit::run(args, output),
            Self::Curve(args) => curve::run(args, output),
            Self::Import(args) => import::run(args, output),
            Self::Inspect(args) => inspect::run(args, output),
            Self::Keygen(args) => keygen::run(args, output),
            Self::Site(args) => site::run(args, output),
            Self::Models => models::run(output),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
