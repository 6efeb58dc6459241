//! `${NAME}`, `${NAME:-default}`, and `$${` for a literal `${`.

use std::collections::HashMap;

/// Valid as a host and as base64.
const STAND_IN: &str = "unsetvariable000";

/// What each value with a variable in it came to, by its key and its text as written.
pub type Filled = HashMap<(String, String), String>;

pub struct Environment<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    /// Every variable's value that was filled in. Any of them may be a secret.
    pub used: Vec<String>,
    pub filled: Filled,
    pub unset: Unset,
}

/// What a variable that is not set comes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unset {
    Error,
    Mask,
    /// Something that is valid where it stands, for a run that sends nothing.
    StandIn,
    /// The file has no variables, so `${` is text.
    Literal,
}

impl<'a> Environment<'a> {
    pub fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { lookup, used: Vec::new(), filled: Filled::new(), unset: Unset::Error }
    }

    /// Fills in the value of `key`.
    pub fn fill(&mut self, key: &str, text: &str) -> Result<String, String> {
        if self.unset == Unset::Literal {
            return Ok(text.to_owned());
        }
        if !text.contains("${") {
            // Taken literally, it would be a token that anyone can guess.
            let name = text.trim_start_matches("Bearer ").strip_prefix('$').unwrap_or_default();
            if name.starts_with(|c: char| c.is_ascii_uppercase())
                && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
            {
                return Err("a variable needs braces: write ${NAME}, not $NAME".into());
            }
            return Ok(text.to_owned());
        }
        let written = (key.to_owned(), text.to_owned());
        let filled =
            self.filled.get(&written).cloned().map_or_else(|| self.substitute(text), Ok)?;
        let needs_scheme = key.ends_with("url") && filled.starts_with(STAND_IN);
        let filled = if needs_scheme { format!("http://{filled}") } else { filled };
        self.filled.insert(written, filled.clone());
        Ok(filled)
    }

    fn substitute(&mut self, mut text: &str) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                filled.extend([before, "${"]);
                text = rest;
                continue;
            }
            let (reference, after) = rest
                .split_once('}')
                .ok_or("`${` has no closing `}`; write `$${` for a literal one")?;
            filled += before;
            filled += &self.value(reference)?;
            text = after;
        }
        Ok(filled + text)
    }

    fn value(&mut self, reference: &str) -> Result<String, String> {
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, it)| (name, Some(it)));
        if name.is_empty()
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            || reference.contains("${")
        {
            return Err(
                "write a variable as ${NAME} or ${NAME:-default}, or `$${` for a literal `${`"
                    .into(),
            );
        }
        match ((self.lookup)(name), default) {
            (Some(value), default) if !value.is_empty() || default.is_none() => {
                self.used.push(value.clone());
                Ok(value)
            }
            (None, None) if self.unset == Unset::Mask => Ok(crate::channel::PLACEHOLDER.into()),
            (None, None) if self.unset == Unset::StandIn => Ok(STAND_IN.into()),
            (_, Some(default)) => Ok(default.to_owned()),
            _ => Err(format!("the environment variable {name} is not set")),
        }
    }
}
