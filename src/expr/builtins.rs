//! The functions that expressions can call. None reads the environment or files, or exits.

use std::sync::LazyLock;

use jaq_core::{
    DataT, Lut, RunPtr,
    data::HasLut,
    load::parse::Def,
    native::{Filter, Fun, bome, run, unary, v},
};

use super::{
    meter, regex,
    value::{Error, Num, Outcome, Value, read, write},
};

/// Left out of jaq's library: what reaches outside, what cannot be metered, and what is redone here.
const REMOVED: &[&str] = &[
    "env",
    "halt",
    "halt_error",
    "debug",
    "debug_empty",
    "stderr",
    "stderr_empty",
    "localtime",
    "strflocaltime",
    "jn",
    "yn",
    "nan",
    "infinite",
    "type",
    "null",
    "true",
    "false",
    "matches",
    "split_matches",
    "split_",
];

/// Tells jaq about our values and our meter.
pub struct Metered;

#[derive(Clone, Copy)]
pub struct Terms<'a>(pub &'a Lut<Metered>);

impl DataT for Metered {
    type V<'a> = Value;
    type Data<'a> = Terms<'a>;
}

impl<'a> HasLut<'a, Metered> for Terms<'a> {
    /// jaq calls this once for each term that it runs.
    #[inline]
    fn lut(&self) -> &'a Lut<Metered> {
        meter::enter_term();
        self.0
    }
}

/// Those that `source` can reach: written in jq, and native.
pub fn needed_by(source: &str) -> (Vec<Def<&'static str>>, Vec<Fun<Metered>>) {
    static ALL: LazyLock<Vec<Def<&str>>> = LazyLock::new(|| {
        let jaq = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
        let ours = jaq_core::load::parse(include_str!("defs.jq"), |parser| parser.defs());
        jaq.filter(|def| !REMOVED.contains(&def.name)).chain(ours.into_iter().flatten()).collect()
    });
    let (definitions, names) = super::library::reachable(&ALL, source);
    (definitions, functions().filter(|(name, ..)| names.contains(name)).collect())
}

fn functions() -> impl Iterator<Item = Fun<Metered>> {
    let jaq = jaq_core::funs().chain(jaq_std::funs()).filter(|(name, ..)| !REMOVED.contains(name));
    let jaq =
        jaq.map(|(name, args, f)| (if name == "strftime" { "strftime_" } else { name }, args, f));
    let ours: [Filter<RunPtr<Metered>>; _] = [
        ("null", v(0), |_| bome(Ok(Value::Null))),
        ("true", v(0), |_| bome(Ok(true.into()))),
        ("false", v(0), |_| bome(Ok(false.into()))),
        ("nan", v(0), |_| bome(Ok(f64::NAN.into()))),
        ("infinite", v(0), |_| bome(Ok(f64::INFINITY.into()))),
        ("type", v(0), |cv| bome(Ok(Value::text(cv.1.kind())))),
        ("length", v(0), |cv| bome(length(cv.1))),
        ("tojson", v(0), |cv| bome(Ok(Value::text(write::leniently(&cv.1))))),
        ("fromjson", v(0), |cv| bome(from_json(cv.1))),
        ("has", v(1), |cv| unary(cv, |value, key| Ok(value.child(&key)?.is_some().into()))),
        ("contains", v(1), |cv| unary(cv, |value, part| Ok(contains(&value, &part).into()))),
        ("indices", v(1), |cv| unary(cv, indices)),
        ("matches", v(2), |cv| bome(regex::search(cv, regex::Yield::Matches))),
        ("split_matches", v(2), |cv| bome(regex::search(cv, regex::Yield::Both))),
        ("split_", v(2), |cv| bome(regex::search(cv, regex::Yield::Gaps))),
    ];
    jaq.chain(ours.into_iter().map(run::<Metered>))
}

fn length(value: Value) -> Outcome {
    match &value {
        Value::Null => Ok(0_usize.into()),
        Value::Num(number) if *number < Num::Int(0) => -value,
        Value::Num(_) => Ok(value),
        Value::Str(text) => Ok(text.char_starts().count().into()),
        Value::Arr(array) => Ok(array.len().into()),
        Value::Obj(object) => Ok(object.len().into()),
        Value::Bool(_) => Err(Error::str(format!("{value} has no length"))),
    }
}

fn from_json(value: Value) -> Outcome {
    let Value::Str(json) = value else { return Err(Error::typ(value, "a string")) };
    meter::spend_bytes(json.len());
    read::parse(&json, meter::limits().depth).map_err(Error::str)
}

fn contains(value: &Value, part: &Value) -> bool {
    meter::spend(1);
    match (value, part) {
        (Value::Str(text), Value::Str(part)) => {
            meter::spend_bytes(text.len() + part.len());
            String::from_utf8_lossy(text).contains(&*String::from_utf8_lossy(part))
        }
        (Value::Arr(items), Value::Arr(parts)) => {
            parts.iter().all(|part| items.iter().any(|item| contains(item, part)))
        }
        (Value::Obj(object), Value::Obj(parts)) => parts
            .iter()
            .all(|(key, part)| object.get(key).is_some_and(|value| contains(value, part))),
        _ => value == part,
    }
}

fn indices(value: Value, part: Value) -> Outcome {
    let starts_here = |(index, found): (usize, bool)| found.then(|| Value::from(index));
    match (&value, &part) {
        (Value::Null, _) => Ok(Value::Null),
        (Value::Str(text), Value::Str(part)) => {
            let starts = text.char_starts().inspect(|_| meter::spend(1 + part.len() / 256));
            let found = starts.map(|start| !part.is_empty() && text[start..].starts_with(part));
            Ok(found.enumerate().filter_map(starts_here).collect())
        }
        (Value::Arr(items), _) => {
            let run = if let Value::Arr(run) = &part { run } else { std::slice::from_ref(&part) };
            let found = items.windows(run.len().max(1)).map(|window| window == run);
            Ok(found.enumerate().filter_map(starts_here).collect())
        }
        _ => Err(Error::index(value, part)),
    }
}
