//! A regression server in this process, which receives the same bytes as a remote one.

use std::cell::RefCell;
use std::time::Duration;

use veilray_client::{Request, Response, Transport};
use veilray_engine::{EncryptedTable, EvaluateError, PartialKeys};
use veilray_protocol::Problem;
use veilray_protocol::regression::{RegressionPlan, TableShape};

/// A transport that evaluates one regression job at a time, with no network.
#[derive(Default)]
pub struct InProcessTransport(RefCell<Option<Job>>);

struct Job {
    keys: PartialKeys,
    table: EncryptedTable,
}

impl Job {
    fn new(model_name: &str, key_id: &str) -> Self {
        let plan =
            RegressionPlan::new(TableShape::from_name(model_name).expect("the path names a table shape"));
        let key_id = key_id.parse().expect("the path has a valid key id");
        Self {
            keys: PartialKeys::new(plan.query_schema.clone(), key_id),
            table: EncryptedTable::new(plan, key_id),
        }
    }
}

impl InProcessTransport {
    fn handle_request(&self, request: &Request) -> Result<Vec<u8>, EvaluateError> {
        let segments: Vec<_> = request.path.split('/').collect();
        let mut job = self.0.borrow_mut();
        let (Some(body), [_, _, model_name, _, key_id, resource @ ..]) = (&request.body, &segments[..])
        else {
            // The only request without a body deletes the job.
            *job = None;
            return Ok(Vec::new());
        };
        let Job { keys, table } = job.get_or_insert_with(|| Job::new(model_name, key_id));
        match resource {
            ["queries"] => return table.evaluate_query(body, &keys.require_complete()?),
            ["rows", index] => {
                table.insert_chunk(index.parse().expect("the chunk index is a number"), body)?
            }
            _ => _ = keys.insert_key(body)?,
        }
        Ok(Vec::new())
    }
}

impl Transport for InProcessTransport {
    async fn send_request(&self, request: Request) -> Result<Response, String> {
        Ok(match self.handle_request(&request) {
            Ok(body) => Response { status: 200, retry_after: None, body },
            Err(error) => {
                let body = serde_json::to_vec(&Problem::new(error.code(), &error))
                    .expect("a problem serialises to JSON");
                Response { status: 400, retry_after: None, body }
            }
        })
    }

    async fn sleep(&self, _duration: Duration) {}
}
