//! Groups failures that differ only in their ids, numbers and times.

use super::{Failure, text};

impl Failure {
    /// An id shared by the failures of `channel` that have the same step and the same kind of error.
    pub fn cause(&self, channel: &str) -> String {
        let identity = format!("{channel}\n{:?}\n{}\n{}", self.stage, self.step, mask(&self.error));
        format!("{:016x}", text::fingerprint(identity.as_bytes()))
    }
}

/// Replaces each word that holds a digit, except an HTTP status at the start.
fn mask(error: &str) -> String {
    let status_end = if error.starts_with("HTTP ") { error.floor_char_boundary(8) } else { 0 };
    let (status, rest) = error.split_at(status_end);
    let in_word = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let mut masked = status.to_owned();
    for piece in rest.split_inclusive(|c| !in_word(c)) {
        let word = piece.trim_end_matches(|c| !in_word(c));
        masked += if word.contains(|c: char| c.is_ascii_digit()) { "#" } else { word };
        masked += &piece[word.len()..];
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn ids_are_masked_and_statuses_are_not() {
        assert_eq!(mask("HTTP 422: order ord_17 unknown"), "HTTP 422: order # unknown");
        assert_ne!(mask("HTTP 422"), mask("HTTP 403"));
    }
}
