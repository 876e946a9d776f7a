//! Event listeners that dispatch messages.

use yew::Callback;

use crate::message::{Dispatch, Message};

/// Returns a listener that ignores its event, and dispatches the result of `create_message`.
pub fn create_listener<E: 'static>(
    dispatch: &Dispatch,
    create_message: impl Fn() -> Message + 'static,
) -> Callback<E> {
    dispatch.reform(move |_| create_message())
}

/// Returns a listener that dispatches the message, if any, to which `map_event` maps its event.
pub fn create_filtered_listener<E: 'static>(
    dispatch: &Dispatch,
    map_event: impl Fn(E) -> Option<Message> + 'static,
) -> Callback<E> {
    let dispatch = dispatch.clone();
    Callback::from(move |event| {
        if let Some(message) = map_event(event) {
            dispatch.emit(message);
        }
    })
}
