//! Compile-time assertions: this file compiles only if the client can run on a multi-threaded executor, and also
//! over a transport that is not `Send`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use veilray_client::regression::{DesignMatrix, FitOptions, fit_encrypted, score_encrypted};
use veilray_client::{
    BatchQueue, Client, Error, ImageInput, Keys, RemoteModel, RemoteScorer, Request, Response, Transport,
};
use veilray_imaging::Image;
use veilray_protocol::ModelName;

/// A transport that fails every request. It and its futures are `Send` only if `Reason` is `Sync`.
struct FailingTransport<Reason>(Reason);

impl<Reason: ToString> Transport for FailingTransport<Reason> {
    async fn send_request(&self, _: Request) -> Result<Response, String> {
        Err(self.0.to_string())
    }

    async fn sleep(&self, _: Duration) {}
}

async fn call_every_async_function(
    transport: impl Transport,
    client: Arc<Client>,
    model: ModelName,
    image: Image,
) -> Result<(), Error> {
    client.list_models(&transport).await?;
    client.fetch_manifest(&transport, &model).await?;
    client.pregenerate_keys(&transport, &model).await?;
    client.classify_image(&transport, &model, ImageInput::new(&image, None)).await?;

    let models = RemoteModel::fetch_candidates(&client, &transport, None, true).await?;
    let scorer = RemoteScorer { client: &client, transport: &transport, models: &models };
    BatchQueue::<usize>::new(models.len()).next_outcome(&scorer).await;
    client.delete_all_keys(&transport).await;

    let matrix = DesignMatrix::new(1, vec![1.0]);
    fit_encrypted(&transport, &matrix, FitOptions { epoch_count: 1, l2_penalty: 0.0 }, |_| ()).await?;
    score_encrypted(&transport, &matrix, &[1.0]).await?;
    Ok(())
}

const fn assert_send_and_sync<T: Send + Sync>() {}

/// Has the bounds of `tokio::spawn`.
fn assert_spawnable(_: impl Future<Output: Send> + Send + 'static) {}

const _: () = {
    assert_send_and_sync::<Client>();
    assert_send_and_sync::<Keys>();
    assert_send_and_sync::<BatchQueue<usize>>();
    assert_send_and_sync::<RemoteModel>();
};

const _: fn(FailingTransport<Arc<str>>, Arc<Client>, ModelName, Image) = |transport, client, model, image| {
    assert_spawnable(call_every_async_function(transport, client, model, image))
};

const _: fn(FailingTransport<Rc<str>>, Arc<Client>, ModelName, Image) =
    |transport, client, model, image| drop(call_every_async_function(transport, client, model, image));
