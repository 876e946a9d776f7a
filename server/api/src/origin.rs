//! Web origins (RFC 6454), normalised to the form that browsers send.

use std::str::FromStr;

use actix_web::http::Uri;

const DEFAULT_PORTS: [(&str, u16); 2] = [("http", 80), ("https", 443)];

/// A scheme, a host and a port; or `*`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(pub(crate) String);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let origin = if text == "*" { Some(text) } else { normalise_origin(&text) };
        origin.map(Self).ok_or("give a scheme and a host with no path, such as https://clinic.example, or *")
    }
}

fn normalise_origin(text: &str) -> Option<String> {
    let uri: Uri = text.parse().ok()?;
    let scheme = uri.scheme_str().filter(|_| uri.path() == "/" && !text.contains(['*', '@', '?']))?;
    let port = uri.port_u16().filter(|&port| !DEFAULT_PORTS.contains(&(scheme, port)));
    Some(format!("{scheme}://{}{}", uri.host()?, port.map_or(String::new(), |port| format!(":{port}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origin_is_normalised_to_the_form_that_browsers_send() {
        for (input, expected) in [
            ("HTTPS://Clinic.example:443/", "https://clinic.example"),
            ("http://[::1]:81", "http://[::1]:81"),
            ("*", "*"),
        ] {
            assert_eq!(input.parse(), Ok(Origin(expected.into())));
        }
    }

    #[test]
    fn invalid_origin_is_rejected() {
        for input in ["clinic.example", "https://clinic.example/app", "https://*.example", "null", ""] {
            assert!(input.parse::<Origin>().is_err(), "{input}");
        }
    }
}
