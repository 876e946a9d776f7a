//! What an update function needs to start side effects.

use wasm_bindgen_futures::spawn_local;

use crate::host::Host;
use crate::message::{Dispatch, Message};

pub struct UpdateContext {
    pub host: Host,
    pub dispatch: Dispatch,
}

impl UpdateContext {
    /// Runs `future` in the background, and dispatches the message that it returns, if any.
    pub fn spawn_future(&self, future: impl Future<Output = Option<Message>> + 'static) {
        let dispatch = self.dispatch.clone();
        spawn_local(async move {
            if let Some(message) = future.await {
                dispatch.emit(message);
            }
        });
    }
}
