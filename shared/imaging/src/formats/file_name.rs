//! Converts file names to printable text.

use std::char::REPLACEMENT_CHARACTER;
use std::fmt::Write;

/// Converts a file name to text, such that different names give different text.
///
/// Each byte that is not UTF-8 becomes U+FFFD and its two hexadecimal digits. So do the bytes of a control character,
/// which could drive a terminal, and of U+FFFD itself. Any other name is unchanged.
pub fn escape_file_name(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() || character == REPLACEMENT_CHARACTER {
                push_escaped_bytes(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(character);
            }
        }
        push_escaped_bytes(&mut text, chunk.invalid());
    }
    text
}

fn push_escaped_bytes(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        write!(text, "{REPLACEMENT_CHARACTER}{byte:02X}").expect("writing to a string cannot fail");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_invalid_bytes_and_control_characters_are_escaped() {
        assert_eq!(escape_file_name("Müller 50%\\x.png".as_bytes()), "Müller 50%\\x.png");
        assert_eq!(escape_file_name(b"M\xfcller\n.png"), "M\u{fffd}FCller\u{fffd}0A.png");
    }

    fn unescape_file_name(text: &str) -> Vec<u8> {
        let mut parts = text.split(REPLACEMENT_CHARACTER);
        let mut name = parts.next().unwrap().as_bytes().to_vec();
        for part in parts {
            name.push(u8::from_str_radix(&part[..2], 16).unwrap());
            name.extend(part[2..].bytes());
        }
        name
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn escaping_is_reversible(parts in prop::collection::vec(prop_oneof![
            any::<u8>().prop_map(|byte| vec![byte]),
            Just("\u{fffd}FC".as_bytes().to_vec()),
        ], 0..12)) {
            prop_assert_eq!(unescape_file_name(&escape_file_name(&parts.concat())), parts.concat());
        }
    }
}
