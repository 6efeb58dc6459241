//! Compiles jq, and says where it is wrong.

use std::{fmt, str::FromStr, sync::Arc};

use jaq_core::{
    Compiler,
    compile::Undefined,
    load::{
        self, Arena, File, Lexer, Loader,
        lex::{Tok, Token},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    builtins::{self, Metered},
    plan::Plan,
    value::{Text, Value, read},
};
use crate::channel::{Context, Fields, text::place_after};

const VARIABLES: [&str; 3] = ["$metadata", "$properties", "$message"];
const MAX_SOURCE_BYTES: usize = 64 << 10;
/// jaq's parser and compiler recurse as deep as the source is long.
const COMPILER_STACK_BYTES: usize = 256 << 20;

/// A compiled jq expression.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", !try_from)]
pub struct Program(Arc<Compiled>);

struct Compiled {
    plan: Plan,
    /// Which of [`VARIABLES`] it mentions; the others are not built.
    uses: [bool; 3],
    chains_closures: bool,
    assigns: bool,
}

impl Program {
    /// Whether it has a single `=`, which in a condition is a mistake that matches everything.
    pub fn assigns(&self) -> bool {
        self.0.assigns
    }

    pub(super) fn chains_closures(&self) -> bool {
        self.0.chains_closures
    }

    /// The program's one result.
    pub(super) fn run(&self, input: &Value, cx: &Context) -> Result<Value, String> {
        let Compiled { plan, uses: [metadata, properties, message], .. } = &*self.0;
        let variables = [
            if *metadata { fields(cx.message().metadata())? } else { Value::Null },
            if *properties { fields(cx.properties())? } else { Value::Null },
            if *message { message_variable(cx) } else { Value::Null },
        ];
        plan.run(input, &variables)
    }
}

fn fields(fields: &Fields) -> Result<Value, String> {
    let json = Text::copy(fields.as_json().as_bytes());
    read::parse(&json, super::meter::limits().depth + 1).map_err(|error| error.to_string())
}

fn message_variable(cx: &Context) -> Value {
    let message = cx.message();
    Value::object([
        ("id", message.id().to_string().into()),
        ("channel", Value::text(message.channel())),
        ("received_at", format!("{:.3}", message.received_at()).into()),
    ])
}

impl FromStr for Program {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err("the jq expression is longer than 64 KiB".into());
        }
        let compiler = std::thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
        let (plan, assigns) = std::thread::scope(|scope| {
            let compiling = compiler.spawn_scoped(scope, || {
                Ok::<_, String>((
                    Plan::new(source, compile)?,
                    Lexer::new(source).lex().is_ok_and(|it| assigns(&it)),
                ))
            });
            let compiled = compiling.map_err(|error| error.to_string())?.join();
            compiled.map_err(|_| "the jq expression cannot be compiled".to_owned())?
        })?;
        let uses = VARIABLES.map(|name| source.contains(name));
        Ok(Self(Arc::new(Compiled {
            plan,
            uses,
            assigns,
            chains_closures: chains_closures(source),
        })))
    }
}

fn assigns(tokens: &[Token<&str>]) -> bool {
    tokens.iter().any(|Token(text, kind)| match kind {
        Tok::Block(inner) => assigns(inner),
        _ => *text == "=",
    })
}

/// Whether the source may define a recursive function that takes a filter. It errs towards yes.
fn chains_closures(source: &str) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut signatures =
        source.split("def").skip(1).filter_map(|rest| rest.split_once(':')?.0.split_once('('));
    signatures.any(|(name, parameters)| {
        let takes_filter = parameters.split(';').any(|it| !it.trim_start().starts_with('$'));
        // Once where it is defined, once where it calls itself, and once to start.
        takes_filter
            && source.split(|c| !in_name(c)).filter(|word| *word == name.trim()).count() > 2
    })
}

impl TryFrom<String> for Program {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        source.parse()
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Program")
    }
}

fn compile(source: &str) -> Result<jaq_core::Filter<Metered>, String> {
    const NO_IMPORTS: &str = "expressions cannot import or include files";
    let at = |part: &str, problem: String| {
        let offset = part.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
        let place = place_after(source.get(..offset).unwrap_or(source));
        format!(
            "invalid jq at {} of the expression: {problem}",
            place.trim_start_matches("line 1, ")
        )
    };
    let unknown = || "invalid jq".to_owned();
    let arena = Arena::default();
    let (definitions, functions) = builtins::needed_by(source);
    let loaded = Loader::new(definitions).load(&arena, File { code: source, path: () });
    let modules = loaded.map_err(|errors| {
        let first = errors.first().and_then(|(_, error)| match error {
            load::Error::Io(_) => Some(NO_IMPORTS.to_owned()),
            load::Error::Lex(all) => {
                all.first().map(|(it, part)| at(part, expected(it.as_str(), part)))
            }
            load::Error::Parse(all) => {
                all.first().map(|(it, part)| at(part, expected(it.as_str(), part)))
            }
        });
        first.unwrap_or_else(unknown)
    })?;
    load::import(&modules, |_| Err(String::new())).map_err(|_| NO_IMPORTS)?;
    let compiler = Compiler::default().with_funs(functions).with_global_vars(VARIABLES);
    compiler.compile(modules).map_err(|errors| {
        let first = errors.iter().flat_map(|(_, all)| all).next();
        first.map_or_else(unknown, |(name, undefined)| match undefined {
            Undefined::Filter(arity) => at(name, format!("there is no function {name}/{arity}")),
            other => at(name, format!("there is no {} {name}", other.as_str())),
        })
    })
}

fn expected(what: &str, found: &str) -> String {
    match found.chars().next().filter(|it| !it.is_ascii()) {
        Some(it) => format!("{it:?} can only stand between straight quotes, as in .\"{it}\""),
        None => format!("expected {what}"),
    }
}
