//! The privacy explanation.

use yew::prelude::*;

pub fn render_section() -> Html {
    html! {
        <details class="about">
            <summary>{ "How this protects you, and what it cannot" }</summary>
            <p>{ "This browser makes a secret key and encrypts the picture. The server computes on the encrypted \
                  picture without being able to read it, or its own answer. The file, its name and the details \
                  inside it stay on this device. The key is never stored, and goes when you close this tab." }</p>
            <p>{ "The server does learn your network address, the time, whether you sent a picture, and which \
                  model you used, which tells it an age group. Nothing proves that it computed honestly. And you \
                  have to trust whoever serves this page, since a changed page could copy the picture." }</p>
        </details>
    }
}
