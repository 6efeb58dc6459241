//! The kinds of processor.

use std::collections::HashSet;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    channels::{Assembler, unregistered},
    yaml::{At, Error, Json},
};
use crate::{
    channel::{Processor, check_name},
    expr::Program,
    processors::{Filter, Set, Target, Transform, Validate, lookup},
    setting::read_text,
};

#[derive(Deserialize, JsonSchema)]
pub struct ProcessorSettings {
    name: String,
    #[serde(rename = "$kind")]
    kind: ProcessorKind,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ProcessorKind {
    /// jq: keeps the message if this gives true.
    Filter(Program),
    /// jq: the new content.
    Transform(Program),
    /// jq for each name to set in `$properties`.
    Set(IndexMap<String, Program>),
    /// jq for each name to set in `$metadata`.
    SetMetadata(IndexMap<String, Program>),
    /// A JSON Schema, or the name of a file that holds one.
    Validate(Json),
    Lookup(Box<lookup::Settings>),
    /// A step that your own program supplies.
    Rust(String),
}

impl Assembler<'_> {
    pub fn processors(&self, all: Vec<At<ProcessorSettings>>) -> Result<Vec<Processor>, Error> {
        let mut names = HashSet::new();
        let build = |At(place, ProcessorSettings { name, kind })| {
            check_name(&name).map_err(|why| place.error(why))?;
            if !names.insert(name.clone()) {
                return Err(place.error(format!("two processors are named {name:?}")));
            }
            let set = |target, values: IndexMap<_, _>| {
                let values =
                    values.into_iter().map(|(name, it)| (name, self.expression(it))).collect();
                Processor::new(&name, Set { target, values })
            };
            Ok(match kind {
                ProcessorKind::Filter(it) => Processor::new(&name, Filter(self.expression(it))),
                ProcessorKind::Transform(it) => {
                    Processor::new(&name, Transform(self.expression(it)))
                }
                ProcessorKind::Set(values) => set(Target::Properties, values),
                ProcessorKind::SetMetadata(values) => set(Target::Metadata, values),
                ProcessorKind::Validate(schema) => {
                    Processor::new(&name, self.validate(&schema).map_err(|why| place.error(why))?)
                }
                ProcessorKind::Lookup(mut settings) => {
                    settings.tls.take_if(|_| self.steps.offline);
                    let lookup = lookup::Lookup::new(
                        &name,
                        *settings,
                        self.limits,
                        self.folder,
                        self.secrets,
                    );
                    Processor::new(&name, lookup.map_err(|why| place.error(why))?)
                }
                ProcessorKind::Rust(step) => {
                    let found = self.steps.processors.iter().find(|it| it.name() == step);
                    let mut processor =
                        found.cloned().ok_or_else(|| place.error(unregistered(&step)))?;
                    processor.name = name.into();
                    processor
                }
            })
        };
        all.into_iter().map(build).collect()
    }

    fn validate(&self, Json(given): &Json) -> Result<Validate, String> {
        let mut schema: serde_json::Value =
            serde_json::from_str(given.get()).map_err(|it| it.to_string())?;
        // Unknown keywords mean nothing in a schema, so this spelling would pass every message.
        if let Some(inner) =
            schema.as_object_mut().and_then(|it| it.remove("schema").or(it.remove("file")))
        {
            schema = inner;
        }
        if let Some(file) = schema.as_str() {
            let text = read_text(&self.folder.join(file))?;
            schema = serde_json::from_str(&text)
                .map_err(|error| format!("{file} is not JSON: {error}"))?;
        }
        Validate::new(&schema)
    }
}
