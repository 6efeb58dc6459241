//! Picks the definitions that a program can reach. Compiling all would cost each one about 150 KB.

use std::collections::HashSet;

use jaq_core::{
    load::{
        lex::StrPart,
        parse::{BinaryOp, Def, Pattern, Term},
    },
    path::Part,
};

type Names<'a> = HashSet<&'a str>;

/// The definitions, and every name that they or `source` call. Any word of `source` counts as a call.
pub fn reachable<'a>(
    all: &[Def<&'static str>],
    source: &'a str,
) -> (Vec<Def<&'static str>>, Names<'a>) {
    let mut names: Names = source.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    // A definition sees only those before it.
    let needed = all.iter().rev().filter(|def| {
        let is_needed = names.contains(def.name.trim_start_matches('@'));
        if is_needed {
            calls(&def.body, &mut names);
        }
        is_needed
    });
    let mut needed: Vec<_> = needed.cloned().collect();
    needed.reverse();
    (needed, names)
}

fn calls<'a>(term: &Term<&'a str>, names: &mut Names<'a>) {
    let mut inner = Vec::new();
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) => {}
        Term::Call(name, arguments) => {
            names.insert(name.trim_start_matches('@'));
            inner.extend(arguments);
        }
        Term::Str(format, parts) => {
            names.extend(format.map(|it| it.trim_start_matches('@')));
            inner.extend(
                parts
                    .iter()
                    .filter_map(|it| if let StrPart::Term(it) = it { Some(it) } else { None }),
            );
        }
        Term::Arr(items) => inner.extend(items.as_deref()),
        Term::Obj(entries) => {
            inner.extend(entries.iter().flat_map(|(key, value)| value.iter().chain([key])))
        }
        Term::Neg(it) | Term::Label(_, it) => inner.push(it),
        Term::BinOp(left, operator, right) => {
            inner.extend([&**left, right]);
            if let BinaryOp::Pipe(Some(pattern)) = operator {
                keys(pattern, &mut inner);
            }
        }
        Term::Fold(_, source, pattern, steps) => {
            inner.extend(steps.iter().chain([&**source]));
            keys(pattern, &mut inner);
        }
        Term::TryCatch(body, handler) => {
            inner.extend(handler.as_deref().into_iter().chain([&**body]))
        }
        Term::IfThenElse(cases, otherwise) => {
            inner.extend(
                cases
                    .iter()
                    .flat_map(|(condition, then)| [condition, then])
                    .chain(otherwise.as_deref()),
            );
        }
        Term::Def(defs, body) => inner.extend(defs.iter().map(|it| &it.body).chain([&**body])),
        Term::Path(start, path) => {
            inner.push(start);
            for (part, _) in &path.0 {
                match part {
                    Part::Index(index) => inner.push(index),
                    Part::Range(from, to) => inner.extend(from.iter().chain(to)),
                }
            }
        }
    }
    inner.into_iter().for_each(|it| calls(it, names));
}

fn keys<'t, 'a>(pattern: &'t Pattern<&'a str>, into: &mut Vec<&'t Term<&'a str>>) {
    match pattern {
        Pattern::Var(_) => {}
        Pattern::Arr(items) => items.iter().for_each(|it| keys(it, into)),
        Pattern::Obj(entries) => entries.iter().for_each(|(key, it)| {
            into.push(key);
            keys(it, into);
        }),
    }
}
