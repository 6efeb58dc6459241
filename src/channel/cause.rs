//! Groups failures that differ only in their ids, numbers and times.

use super::{Failure, Stage, text};

/// Where an error was cut short depends on the length of its ids, so its end is left out.
const KEPT_OF_CUT_ERRORS: usize = 160;
const CALENDAR: &str =
    "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec AM PM";

impl Failure {
    /// An id shared by the failures at one destination of a channel that have the same step and pattern.
    pub(crate) fn cause(&self, channel: &str, destination: &str) -> String {
        let identity = format!(
            "{channel}\n{destination}\n{:?}\n{}\n{}",
            self.stage,
            self.step,
            self.pattern()
        );
        format!("{:016x}", text::fingerprint(identity.as_bytes()))
    }

    /// The error with `#` for each id, number and time. An HTTP status at the start stays.
    pub fn pattern(&self) -> String {
        let (status, rest) = text::split_status(&self.error);
        // A processor quotes the message's values; a receiver's JSON quotes the reason itself.
        let rest =
            if self.stage == Stage::Destination { rest.to_owned() } else { without_quoted(rest) };
        let pattern = status.to_owned() + &without_variables(&rest);
        if self.error.ends_with('…') {
            text::excerpt(&pattern, KEPT_OF_CUT_ERRORS)
        } else {
            pattern
        }
    }
}

fn without_quoted(text: &str) -> String {
    let text = text.replace("\\\\", "").replace("\\\"", "");
    let mut parts: Vec<_> = text.split('"').collect();
    // In `cannot index 1 with "name"` the quoted part is the expression's, and tells faults apart.
    for index in (1..parts.len()).step_by(2) {
        if !parts[index - 1].ends_with("with ") {
            parts[index] = "#";
        }
    }
    parts.join("\"")
}

fn without_variables(text: &str) -> String {
    let in_word = |c: char| c.is_alphanumeric() || "-_@.+".contains(c);
    let mut pattern = String::new();
    for piece in text.split_inclusive(|c| !in_word(c)) {
        let word = piece.trim_end_matches(|c| !in_word(c) || c == '.');
        if is_variable(word) {
            // The parts of a date or a list of numbers are one variable, however many there are.
            let before = pattern.trim_end_matches([':', ',', '/', ' ']);
            pattern.truncate(before.strip_suffix('#').map_or(pattern.len(), str::len));
            pattern.push('#');
        } else {
            pattern += word;
        }
        pattern += &piece[word.len()..];
    }
    pattern
}

fn is_variable(word: &str) -> bool {
    let tail = word.rsplit('_').next().unwrap_or(word);
    let capitals = tail.chars().filter(char::is_ascii_uppercase).count() * 100 / tail.len().max(1);
    let looks_random = tail.len() >= 10 && (25..90).contains(&capitals)
        || tail.len() >= 8 && tail.chars().all(|c| c.is_ascii_hexdigit());
    looks_random
        || word.contains(|c: char| c.is_ascii_digit() || c == '@')
        || CALENDAR.split(' ').any(|it| it == word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::FailureKind;

    fn pattern(step: &str, error: &str) -> String {
        Failure::imposed(&step.into(), FailureKind::Error, error).pattern()
    }

    #[test]
    fn ids_numbers_and_times_are_masked() {
        for (error, expected) in [
            ("HTTP 422: order ord_17 of -3.50 unknown.", "HTTP 422: order # of # unknown."),
            ("no user a.b@example.test (cus_QhZxKpLmRtWvYb)", "no user # (#)"),
            ("at 2027-01-01T09:30:00.25Z", "at #"),
            ("since Fri, 01 Jan 2027 09:30:00 GMT", "since # GMT"),
            ("lines 1, 2, 3 of InvalidParameterException", "lines # of InvalidParameterException"),
            (r#"HTTP 400: {"error":"missing email"}"#, r#"HTTP 400: {"error":"missing email"}"#),
        ] {
            assert_eq!(pattern("billing", error), expected);
        }
        assert_eq!(
            pattern("", r#"cannot index "a \"b" with "user""#),
            r##"cannot index "#" with "user""##
        );
    }
}
