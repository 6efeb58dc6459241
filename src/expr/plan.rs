//! How a program is run: the paths and fixed keys that most are made of directly, and the rest by jaq.
//!
//! jaq allocates several iterators for each step of a path, and builds an object as a sum of objects.

use jaq_core::{
    Ctx, Filter, ValT, Vars,
    load::{
        self, Lexer,
        lex::{StrPart, Tok, Token},
        parse::{BinaryOp, Term},
    },
    ops::Cmp,
    path::{Opt, Part},
};

use super::{
    builtins::{Metered, Terms},
    meter,
    value::{Error, Object, Text, Value, write},
};

/// Objects nested deeper are left to jaq, since each level reads its source again.
const MAX_LEVELS: usize = 8;
/// So is a longer program, since a member that is compiled apart can take 10 KB.
const MAX_SOURCE_BYTES: usize = 8 << 10;

pub struct Plan {
    whole: Filter<Metered>,
    shortcut: Option<Shortcut>,
}

type Compile = fn(&str) -> Result<Filter<Metered>, String>;

impl Plan {
    pub fn new(source: &str, compile: Compile) -> Result<Self, String> {
        let whole = compile(source)?;
        let short = Some(source).filter(|it| it.len() <= MAX_SOURCE_BYTES);
        Ok(Self { whole, shortcut: short.and_then(|it| Shortcut::new(it, compile, MAX_LEVELS)) })
    }

    /// The one result. Why there is none is for jaq to say, since that can depend on every member.
    pub fn run(&self, input: &Value, variables: &[Value]) -> Result<Value, String> {
        let result = self.shortcut.as_ref().and_then(|it| it.run(input, variables));
        result.map_or_else(|| interpret(&self.whole, input, variables), Ok)
    }
}

enum Shortcut {
    /// `.a.b`
    Path(Vec<Value>),
    /// `.a.b == "text"`
    Comparison(Vec<Value>, Cmp, Value),
    /// `{a, b: …}`, which has one value only if each member has one.
    Object(Vec<(Text, Shortcut)>),
    /// Any other member.
    Jq(Filter<Metered>),
}

impl Shortcut {
    fn new(source: &str, compile: Compile, levels: usize) -> Option<Self> {
        let member = |(key, source): (Text, Option<&str>)| {
            let value = match source {
                Some(it) => {
                    Self::new(it, compile, levels - 1).or_else(|| compile(it).ok().map(Self::Jq))?
                }
                None => Self::Path(vec![Value::Str(key.clone())]),
            };
            Some((key, value))
        };
        Some(match load::parse(source, |parser| parser.term())? {
            Term::Obj(entries) if levels > 0 => Self::Object(
                members(source, &entries)?.into_iter().map(member).collect::<Option<_>>()?,
            ),
            Term::BinOp(left, BinaryOp::Cmp(operator), right) => {
                Self::Comparison(path(&left)?, operator, Value::Str(text(&right)?))
            }
            term => Self::Path(path(&term)?),
        })
    }

    fn run(&self, input: &Value, variables: &[Value]) -> Option<Value> {
        match self {
            Self::Path(keys) => follow(input, keys),
            Self::Comparison(keys, operator, text) => {
                Some(operator.run(&follow(input, keys)?, text).into())
            }
            Self::Object(members) => {
                let mut object = Object::with_capacity(members.len());
                for (key, member) in members {
                    object.insert(key.clone(), member.run(input, variables)?);
                }
                Some(object.into())
            }
            Self::Jq(filter) => interpret(filter, input, variables).ok(),
        }
    }
}

fn follow(input: &Value, keys: &[Value]) -> Option<Value> {
    meter::spend(keys.len());
    keys.iter().try_fold(input.clone(), Value::index).ok()
}

fn interpret(
    filter: &Filter<Metered>,
    input: &Value,
    variables: &[Value],
) -> Result<Value, String> {
    let context = Ctx::<Metered>::new(Terms(&filter.lut), Vars::new(variables.iter().cloned()));
    let mut results = filter.id.run((context, input.clone())).map(|result| {
        result.map_err(|it| it.get_err().map_or("the expression stopped early".into(), explain))
    });
    let first = results.next().ok_or("the expression gave no value; it must give one")??;
    match results.next().transpose()? {
        None => Ok(first),
        Some(_) => Err("the expression gave several values; it must give one".into()),
    }
}

fn explain(error: Error) -> String {
    match error.into_val() {
        Value::Str(message) => String::from_utf8_lossy(&message).into_owned(),
        other => String::from_utf8_lossy(&write::leniently(&other)).into_owned(),
    }
}

fn text(term: &Term<&str>) -> Option<Text> {
    let Term::Str(None, parts) = term else { return None };
    let [StrPart::Str(text)] = parts[..] else { return None };
    Some(Text::copy(text.as_bytes()))
}

fn path(term: &Term<&str>) -> Option<Vec<Value>> {
    let key = |step: &(Part<Term<&str>>, Opt)| match step {
        (Part::Index(key), Opt::Essential) => text(key).map(Value::Str),
        _ => None,
    };
    match term {
        Term::Path(start, steps) if matches!(**start, Term::Id) => {
            steps.0.iter().map(key).collect()
        }
        _ => None,
    }
}

/// Each key with the source of its value, which jaq's terms do not keep.
fn members<'a>(
    source: &'a str,
    entries: &[(Term<&str>, Option<Term<&str>>)],
) -> Option<Vec<(Text, Option<&'a str>)>> {
    let tokens = Lexer::new(source).lex().ok()?;
    let [Token(block, Tok::Block(inner))] = &tokens[..] else { return None };
    let (_closing, inner) = inner.split_last().filter(|_| block.starts_with('{'))?;
    let pieces = Vec::from_iter(inner.split(|it| it.0 == ",").filter(|it| !it.is_empty()));
    // A comma may also belong to a value, as between `if` and `end`.
    if pieces.len() != entries.len() {
        return None;
    }
    let members = entries.iter().zip(pieces).map(|((key, _), piece)| {
        let value = piece.get(2).zip(piece.last()).map(|(first, last)| {
            &source[load::span(source, first.0).start..load::span(source, last.0).end]
        });
        Some((text(key)?, value))
    });
    members.collect()
}
