//! One encrypted table on a server, under its own key, from its upload to its deletion.

use veilray_protocol::regression::{CellIndex, RegressionPlan, SLOT_COUNT, TableShape};
use veilray_protocol::{Answer, Query};
use zeroize::Zeroizing;

use crate::{ClientKey, Error, KeyUpload, Method, Request, Transport};

pub(super) struct RegressionJob {
    plan: RegressionPlan,
    upload: KeyUpload<ClientKey>,
}

impl RegressionJob {
    /// Generates a secret key. It sends nothing.
    pub fn new(shape: TableShape) -> Result<Self, Error> {
        let plan = RegressionPlan::new(shape);
        let upload = KeyUpload::new(ClientKey::generate(plan.query_schema.clone())?, &shape.to_model_name());
        Ok(Self { plan, upload })
    }

    /// Uploads the keys and then the table, and encrypts each chunk while the previous one is in transit.
    pub async fn upload_table(
        &mut self,
        transport: &impl Transport,
        get_cell: impl Fn(CellIndex) -> f64,
    ) -> Result<(), Error> {
        self.upload.upload_remaining_keys(transport).await?;
        let mut in_flight = None;
        for chunk_index in 0..self.plan.shape.chunk_count() {
            let chunk = self.encrypt_chunk(chunk_index, &get_cell)?;
            if let Some(response) = in_flight.take() {
                response.await?;
            }
            let path = format!("{}/rows/{chunk_index}", self.upload.path);
            in_flight =
                Some(Request::new(Method::Put, path, Some(chunk.into()), 0).send_with_retries(transport));
        }
        in_flight.expect("a table has at least one chunk").await.map(drop)
    }

    /// Sends a ciphertext for each of `query_slots`. Returns the answer's slots, unchecked and with their noise.
    pub async fn send_query(
        &mut self,
        transport: &impl Transport,
        query_slots: &[Vec<f64>],
    ) -> Result<Vec<Zeroizing<Vec<f64>>>, Error> {
        let schema = &self.plan.query_schema;
        let key = &mut self.upload.keys;
        let query =
            Query::encode(schema, key.id, |index, spec| key.encrypt_slots(&query_slots[index], spec))?;
        let answer = self.upload.build_query_request(query.bytes).send_with_retries(transport).await?;
        let key = &self.upload.keys;
        Ok(key.decrypt_slots(&Answer::from_bytes(&answer, schema, key.id, Some(query.digest))?.ciphertexts))
    }

    /// Asks the server to delete the table, destroys the key, and returns the job's `result`.
    pub async fn close<T>(self, transport: &impl Transport, result: Result<T, Error>) -> Result<T, Error> {
        self.upload.delete_remote_keys(transport).await;
        result.map_err(|error| if error.requires_key_upload() { Error::TableEvicted } else { error })
    }

    fn encrypt_chunk(
        &mut self,
        chunk_index: usize,
        get_cell: &impl Fn(CellIndex) -> f64,
    ) -> Result<Vec<u8>, Error> {
        let RegressionPlan { shape, chunk_schema, .. } = &self.plan;
        let first_index = chunk_index * chunk_schema.query_specs().len();
        let key = &mut self.upload.keys;
        let chunk = Query::encode(chunk_schema, key.id, |offset, spec| {
            let cells =
                (0..SLOT_COUNT).map(|slot| get_cell(shape.get_cell_index(first_index + offset, slot)));
            key.encrypt_slots(&Zeroizing::new(cells.collect::<Vec<_>>()), spec)
        })?;
        Ok(chunk.bytes)
    }
}
