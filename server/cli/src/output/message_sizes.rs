//! What a model costs a client, as `inspect` and `import` report it.

use std::fmt;

use serde::Serialize;
use veilray_protocol::MessageSchema;

use super::format::format_bytes;

#[derive(Serialize)]
pub struct MessageSizes {
    parameter_set: &'static str,
    #[serde(rename = "keys")]
    key_count: usize,
    key_bytes: usize,
    query_bytes: usize,
    answer_bytes: usize,
}

impl MessageSizes {
    pub fn new(schema: &MessageSchema) -> Self {
        Self {
            parameter_set: schema.parameter_set().name,
            key_count: schema.required_keys().len(),
            key_bytes: schema.get_total_key_bytes(),
            query_bytes: schema.get_query_bytes(),
            answer_bytes: schema.get_answer_bytes(),
        }
    }
}

impl fmt::Display for MessageSizes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "Parameter set {}; {} keys, {} in all; query {}; answer {}",
            self.parameter_set,
            self.key_count,
            format_bytes(self.key_bytes),
            format_bytes(self.query_bytes),
            format_bytes(self.answer_bytes)
        )
    }
}
