//! The worker's core: it holds the secret keys, and runs any number of commands concurrently.

mod batch;
mod decoding;
mod host;
mod listing;
mod preview;
mod registry;
mod rgba;
mod selection;

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;

use batch::{Batch, list_manifests};
use futures_util::future::{Either, select};
use host::Host;
use js_sys::Uint8Array;
use registry::Registry;
use selection::Selection;
use serde::Serialize;
use veilray_client::{AnyKey, Client, Error, Keys, Prediction, Progress, RemoteModel, Transport};
use veilray_package::{Command, Event, ImageOptions, WorkerMessage};
use veilray_protocol::{Answer, ErrorCode, ModelName, Problem, Query, ValidatedManifest};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use zeroize::Zeroizing;

thread_local! {
    static CLIENTS: RefCell<Registry<Rc<Client>>> = const { RefCell::new(Registry::new()) };
    static BATCHES: RefCell<Registry<Batch>> = const { RefCell::new(Registry::new()) };
    static KEYS: RefCell<Registry<AnyKey>> = const { RefCell::new(Registry::new()) };
}

fn main() {}

/// Runs the command in `message` until it ends or is aborted. An error is a serialised `Problem`.
#[wasm_bindgen(js_name = runCommand)]
pub async fn run_command(
    handle: u32,
    message: WorkerMessage,
    host: Host,
) -> Result<WorkerMessage, WorkerMessage> {
    match select(JsFuture::from(host.aborted()), pin!(handle_command(handle, &message, &host))).await {
        Either::Left(_) => Err(Problem::new(ErrorCode::Aborted, "the job was cancelled")),
        Either::Right((result, _)) => result,
    }
    .map_err(encode_value)
}

async fn handle_command(handle: u32, message: &WorkerMessage, host: &Host) -> Result<WorkerMessage, Problem> {
    let read_attachment = || Zeroizing::new(message.get_attachment::<Uint8Array>(0).to_vec());
    let command = message.parse_value().map_err(|error| Problem::new(ErrorCode::InvalidArgument, error))?;
    Ok(match command {
        Command::ListModels => encode_value(get_client(handle).list_models(host).await?),
        Command::FetchManifest { model } => {
            attach_bytes(&[get_client(handle).fetch_manifest(host, &model).await?.as_bytes()])
        }
        Command::PregenerateKeys { model } => {
            encode_value(get_client(handle).pregenerate_keys(host, &model).await?)
        }
        Command::ListImages { paths } => encode_value(listing::list_images(host, message, paths).await?),
        Command::Preview { model, options } => {
            let manifest = match model {
                Some(model) => Some(get_client(handle).fetch_manifest(host, &model).await?),
                None => None,
            };
            preview::render_preview(host, message, options, manifest.as_deref()).await?
        }
        Command::Classify { model, options } => {
            encode_value(classify_image(&get_client(handle), host, model, message, options).await?)
        }
        Command::OpenBatch { client_handle, model, disable_cohorts } => {
            let client = get_client(client_handle);
            let models = RemoteModel::fetch_candidates(&client, host, model, !disable_cohorts).await?;
            store_batch(handle, Batch::new(client, models));
            encode_value(())
        }
        Command::PushImage { options } => {
            let mut batch = take_batch(handle)?;
            batch.push_image(host, message, options).await;
            store_batch(handle, batch);
            encode_value(())
        }
        Command::PushFailure(problem) => {
            let mut batch = take_batch(handle)?;
            batch.push_failure(problem);
            store_batch(handle, batch);
            encode_value(())
        }
        Command::NextOutcome { flush } => {
            let mut batch = take_batch(handle)?;
            let outcome = batch.next_outcome(host, flush).await;
            store_batch(handle, batch);
            encode_value(outcome)
        }
        Command::GenerateKeys => {
            let manifest = ValidatedManifest::from_bytes(&read_attachment()).map_err(Error::from)?;
            store_key(handle, AnyKey::Secret(Keys::generate(manifest.into())?.into()))
        }
        Command::LoadKeys => store_key(handle, AnyKey::from_file(&read_attachment())?),
        Command::ExportEvaluationKeys => {
            if with_key(handle, |key| Ok(key.manifest().is_verdict_only()))? {
                host.load_tfhe_key_generator().await?;
            }
            attach_bytes(&with_key(handle, |key| key.require_secret_key()?.generate_evaluation_keys())?)
        }
        Command::ExportPublicKey => {
            attach_bytes(&[with_key(handle, |key| key.require_secret_key()?.generate_public_key_file())?])
        }
        Command::ExportSecretKey => {
            attach_bytes(&[with_key(handle, |key| Ok(key.require_secret_key()?.to_secret_file()))?])
        }
        Command::Encrypt { options } => {
            let candidates = [with_key(handle, |key| Ok(key.manifest().clone()))?];
            let selection = Selection::new(host, message, options, &candidates).await?;
            let input = selection.preprocess_image(options, &candidates)?;
            let query = with_key(handle, |key| key.encrypt_input(&input))?;
            let query_bytes = Uint8Array::from(&query.bytes[..]);
            WorkerMessage::new(&(query.context.digest.to_string(), selection.age), [query_bytes.into()])
        }
        Command::Decrypt => {
            let query = message.get_attachment::<Uint8Array>(1);
            let query = (!query.is_undefined()).then(|| query.to_vec());
            encode_value(with_key(handle, |key| {
                decrypt_answer(key.require_secret_key()?, &read_attachment(), query.as_deref())
            })?)
        }
        Command::Close => {
            KEYS.with_borrow_mut(|keys| keys.remove(handle));
            BATCHES.with_borrow_mut(|batches| batches.remove(handle));
            decoding::clear_cache();
            if let Some(client) = CLIENTS.with_borrow_mut(|clients| clients.remove(handle)) {
                client.delete_all_keys(host).await;
            }
            encode_value(())
        }
    })
}

async fn classify_image(
    client: &Client,
    host: &Host,
    model: Option<ModelName>,
    message: &WorkerMessage,
    options: ImageOptions,
) -> Result<Prediction, Error> {
    host.report_progress(Progress::Reading);
    let models = RemoteModel::fetch_candidates(client, host, model, false).await?;
    let selection = Selection::new(host, message, options, &list_manifests(&models)).await?;
    let model = &models[selection.model_index].name;
    let prediction = client.classify_image(host, model, options.to_input(&selection.image)).await?;
    // The session that answered is still cached, so this sends no request.
    let manifest = client.fetch_manifest(host, model).await?;
    let event = Event::ModelResolved {
        plan_digest: manifest.schema().digest().to_string(),
        metadata: manifest.metadata().clone().into(),
    };
    host.emit(WorkerMessage::new(&event, []));
    Ok(prediction)
}

/// Returns the digest of the query that `answer` names, and its prediction.
fn decrypt_answer(
    keys: &Keys,
    answer: &[u8],
    expected_query: Option<&[u8]>,
) -> Result<(String, Prediction), Error> {
    let prediction =
        keys.decrypt_single_answer(answer, expected_query.map(Query::read_digest).transpose()?)?;
    Ok((Answer::read_query_digest(answer)?.to_string(), prediction))
}

/// Returns the client of `handle`, which is created on first use.
fn get_client(handle: u32) -> Rc<Client> {
    CLIENTS.with_borrow_mut(|clients| {
        clients.get_mut(handle).cloned().unwrap_or_else(|| {
            let client = Rc::<Client>::default();
            clients.insert(handle, client.clone());
            client
        })
    })
}

/// A command owns its batch while it runs, so aborting the command drops the batch.
fn take_batch(handle: u32) -> Result<Batch, Problem> {
    let batch = BATCHES.with_borrow_mut(|batches| batches.remove(handle));
    batch.ok_or_else(|| Problem::new(ErrorCode::WorkerStopped, "the worker that held this batch has stopped"))
}

fn store_batch(handle: u32, batch: Batch) {
    BATCHES.with_borrow_mut(|batches| batches.insert(handle, batch));
}

/// Registers `key` under `handle`, and returns its key id.
fn store_key(handle: u32, key: AnyKey) -> WorkerMessage {
    let key_id = key.id().to_string();
    KEYS.with_borrow_mut(|keys| keys.insert(handle, key));
    encode_value(key_id)
}

fn with_key<T>(handle: u32, operation: impl FnOnce(&mut AnyKey) -> Result<T, Error>) -> Result<T, Problem> {
    KEYS.with_borrow_mut(|keys| {
        let key = keys.get_mut(handle).ok_or_else(|| {
            Problem::new(
                ErrorCode::WorkerStopped,
                "the worker that held this key has stopped; generate or load it again",
            )
        })?;
        Ok(operation(key)?)
    })
}

fn encode_value(value: impl Serialize) -> WorkerMessage {
    WorkerMessage::new(&value, [])
}

fn attach_bytes(buffers: &[impl AsRef<[u8]>]) -> WorkerMessage {
    WorkerMessage::new(&(), buffers.iter().map(|buffer| Uint8Array::from(buffer.as_ref()).into()))
}
