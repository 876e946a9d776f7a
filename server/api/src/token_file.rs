//! Parses a file of bearer tokens.

/// Why a token file cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TokenFileError {
    #[error("is not UTF-8")]
    NotUtf8,
    #[error("holds no token")]
    Empty,
    #[error("has a token that no header can carry")]
    InvalidToken,
}

/// Returns one token for each line that is neither empty nor a `#` comment.
///
/// A file with no token is an error, since it would leave the server open.
pub fn parse_token_file(bytes: &[u8]) -> Result<Vec<String>, TokenFileError> {
    let text = str::from_utf8(bytes).map_err(|_| TokenFileError::NotUtf8)?;
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim);
    let tokens: Vec<String> =
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect();
    if tokens.is_empty() {
        return Err(TokenFileError::Empty);
    }
    if !tokens.iter().flat_map(|token| token.bytes()).all(|byte| byte.is_ascii_graphic()) {
        return Err(TokenFileError::InvalidToken);
    }
    Ok(tokens)
}
