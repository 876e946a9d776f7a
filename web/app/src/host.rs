//! The bindings to the host object that `element.js` passes to the page: the worker, the modules and DOM events.

use js_sys::Promise;
use serde::Serialize;
use serde::de::DeserializeOwned;
use veilray_package::{Command, Event, WorkerMessage};
use veilray_protocol::{ErrorCode, Problem};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{AbortController, AbortSignal, Blob};
use yew::Callback;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone, PartialEq)]
    pub type Host;
    /// The element's `model` attribute, which restricts the page to that model.
    #[wasm_bindgen(method, getter)]
    pub fn model(this: &Host) -> Option<String>;
    /// The result of the `ListModels` command that the element has already started.
    #[wasm_bindgen(method, getter, js_name = modelList)]
    pub fn model_list(this: &Host) -> Promise;
    #[wasm_bindgen(method, js_name = runCommand)]
    fn run_command(
        this: &Host,
        command: WorkerMessage,
        on_event: &Closure<dyn Fn(WorkerMessage)>,
        signal: &AbortSignal,
    ) -> Promise;
    #[wasm_bindgen(method, js_name = emit)]
    fn emit_message(this: &Host, name: &str, detail: WorkerMessage);
    #[wasm_bindgen(method, catch, js_name = getSampleImage)]
    pub async fn get_sample_image(this: &Host) -> Result<Blob, JsValue>;
    #[wasm_bindgen(method, catch, js_name = loadModule)]
    pub async fn load_module(this: &Host, name: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, js_name = retryFailedModules)]
    pub fn retry_failed_modules(this: &Host);
    #[wasm_bindgen(method, js_name = setToken)]
    pub fn set_token(this: &Host, token: &str);

    type VeilrayError;
    #[wasm_bindgen(method, getter)]
    fn code(this: &VeilrayError) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn message(this: &VeilrayError) -> Option<String>;
}

/// A command's return value, with the message that holds its attachments.
pub type CommandResult<T> = Result<(T, WorkerMessage), Problem>;

/// A running command. Dropping it cancels the command, and none of its callbacks is called afterwards.
pub struct Task(AbortController);

impl Host {
    /// Starts `command` in the worker, with `files` attached.
    pub fn start_command<T: DeserializeOwned + 'static>(
        &self,
        command: &Command,
        files: Vec<Blob>,
        on_event: Callback<(Event, WorkerMessage)>,
        on_end: Callback<CommandResult<T>>,
    ) -> Task {
        let task = Task(AbortController::new().unwrap_throw());
        let listener = Closure::new(move |message: WorkerMessage| {
            on_event.emit((message.parse_value().unwrap_throw(), message))
        });
        let signal = task.0.signal();
        let message = WorkerMessage::new(command, files.into_iter().map(Into::into));
        let promise = self.run_command(message, &listener, &signal);
        spawn_local(async move {
            let result = await_result(promise).await;
            drop(listener);
            if !signal.aborted() {
                on_end.emit(result);
            }
        });
        task
    }

    /// Dispatches the DOM event `veilray-{name}` from the element.
    pub fn emit(&self, name: &str, detail: &impl Serialize) {
        self.emit_message(name, WorkerMessage::new(detail, []));
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Waits for a command's `promise`, and parses its value or its error.
pub async fn await_result<T: DeserializeOwned>(promise: Promise) -> CommandResult<T> {
    let message: WorkerMessage = JsFuture::from(promise).await.map_err(convert_error)?.unchecked_into();
    Ok((message.parse_value().map_err(|error| Problem::new(ErrorCode::Failed, error))?, message))
}

fn convert_error(error: JsValue) -> Problem {
    let error: VeilrayError = error.unchecked_into();
    Problem {
        code: error.code().as_deref().map_or(ErrorCode::Failed, ErrorCode::from),
        message: error.message().unwrap_or_default(),
    }
}
