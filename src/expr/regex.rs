//! The primitive under `test`, `match`, `sub` and the rest: cached, and metered match by match.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use jaq_core::Cv;
use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use super::{
    builtins::Metered,
    meter::{self, Exceeded},
    value::{Array, Error, Outcome, Value},
};

const MAX_CACHED: usize = 64;
const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_COMPILED_BYTES: usize = 4 << 20;
/// One search cannot be interrupted, so its worst case, states times bytes, is bounded before.
const WORST_CASE_PER_SECOND: f64 = 1e9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Yield {
    Matches,
    Gaps,
    Both,
}

struct Compiled {
    regex: Regex,
    states: usize,
}

/// Gives an array of the gaps as strings and of the matches as arrays of groups, as jaq's library expects.
pub fn search((mut arguments, input): Cv<'_, Metered>, wanted: Yield) -> Outcome {
    let (flags, pattern) = (arguments.pop_var(), arguments.pop_var());
    let flags = if matches!(flags, Value::Null) { "" } else { as_str(&flags)? };
    let (text, compiled) = (as_str(&input)?, compile(as_str(&pattern)?, flags)?);
    let worst_case = compiled.states.saturating_mul(text.len());
    if worst_case as f64 > WORST_CASE_PER_SECOND * meter::limits().time.as_secs_f64() {
        Exceeded::Time.raise();
    }
    meter::spend_bytes(worst_case);

    let mut parts = Array::default();
    let (mut end, mut chars_before_end) = (0, 0);
    let all = compiled.regex.captures_iter(text);
    let all = all.filter(|groups| !(flags.contains('n') && groups.get_match().is_empty()));
    for groups in all.take(if flags.contains('g') { usize::MAX } else { 1 }) {
        meter::spend(16 + text.len() / 1024);
        let whole = groups.get_match();
        if wanted != Yield::Matches {
            parts.push(Value::text(&text[end..whole.start()]));
        }
        if wanted != Yield::Gaps {
            let named = groups.iter().zip(compiled.regex.capture_names());
            let described = named.map(|(group, name)| {
                let offset =
                    group.map(|it| chars_before_end + text[end..it.start()].chars().count());
                Value::object([
                    ("offset", offset.map_or((-1_isize).into(), Value::from)),
                    ("length", group.map_or(0, |it| it.as_str().chars().count()).into()),
                    ("string", group.map_or(Value::Null, |it| Value::text(it.as_str()))),
                    ("name", name.map_or(Value::Null, Value::text)),
                ])
            });
            parts.push(described.collect());
        }
        chars_before_end += text[end..whole.end()].chars().count();
        end = whole.end();
    }
    if wanted != Yield::Matches {
        parts.push(Value::text(&text[end..]));
    }
    Ok(parts.into())
}

fn as_str(value: &Value) -> Result<&str, Error> {
    let bytes = jaq_std::ValT::try_as_utf8_bytes(value)?;
    std::str::from_utf8(bytes).map_err(Error::str)
}

fn compile(pattern: &str, flags: &str) -> Result<Arc<Compiled>, Error> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Compiled>>>> = LazyLock::new(Mutex::default);
    let invalid = |why: &dyn std::fmt::Display| Error::str(format!("invalid regex: {why}"));
    if pattern.len() + flags.len() > MAX_PATTERN_BYTES {
        return Err(invalid(&"it is longer than 16 KiB"));
    }
    let mut source = String::new();
    for flag in flags.chars() {
        source += match flag {
            'g' | 'n' | 's' => "",
            'i' => "(?i)",
            'x' => "(?x)",
            'm' | 'p' => "(?s)",
            _ => return Err(invalid(&format!("unknown flag {flag:?}"))),
        };
    }
    source += pattern;
    if let Some(compiled) = CACHE.lock().get(&source) {
        return Ok(compiled.clone());
    }
    // Compiling can take milliseconds, which is too long for the quick tier.
    meter::spend(meter::QUICK_STEPS + 1);
    let states = states(&regex_syntax::parse(&source).map_err(|error| invalid(&error))?);
    let regex = RegexBuilder::new(&source).size_limit(MAX_COMPILED_BYTES).build();
    let compiled = Arc::new(Compiled { regex: regex.map_err(|error| invalid(&error))?, states });
    let mut cache = CACHE.lock();
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache.insert(source, compiled.clone());
    Ok(compiled)
}

/// About how many states a search can be in at once.
fn states(pattern: &Hir) -> usize {
    let inner = pattern.kind().subs().iter().map(states).fold(0, usize::saturating_add);
    match pattern.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(repeat) => {
            inner.saturating_mul(repeat.max.unwrap_or(repeat.min).max(1) as usize)
        }
        _ => inner.max(1),
    }
}
