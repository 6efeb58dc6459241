//! `validate`: fails a message that does not fit a JSON Schema, and names the place.

use std::sync::Arc;

use async_trait::async_trait;
use jsonschema::{PatternOptions, Validator};

use crate::{
    channel::{Content, Context, Flow, Process, StepError},
    expr::{QUICK_BYTES, Share},
};

pub struct Validate {
    validator: Arc<Validator>,
    threads: Share,
}

impl Validate {
    pub fn new(schema: &serde_json::Value) -> Result<Self, String> {
        // The other engine has look-around, at the price of time that a message could blow up.
        let options = jsonschema::options()
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::regex());
        let validator = options
            .build(schema)
            .map_err(|error| format!("the schema is not valid at {}: {error}", place(&error)))?;
        Ok(Self { validator: validator.into(), threads: Share::default() })
    }
}

fn place(error: &jsonschema::ValidationError) -> String {
    Some(error.instance_path().to_string()).filter(|it| !it.is_empty()).unwrap_or("/".into())
}

/// The value is left out of the error, so that one fault makes one cause.
fn check(validator: &Validator, content: &Content) -> Result<Flow, StepError> {
    let value = content.parse()?;
    validator.validate(&value).map_err(|error| {
        StepError::permanent(format!("at {}: {}", place(&error), error.masked()))
    })?;
    Ok(Flow::Keep)
}

#[async_trait]
impl Process for Validate {
    async fn process(&self, cx: &mut Context) -> Result<Flow, StepError> {
        let content = cx.message().content();
        if content.bytes().len() <= QUICK_BYTES {
            return check(&self.validator, content);
        }
        let (validator, content) = (self.validator.clone(), content.clone());
        self.threads.run(move || check(&validator, &content)).await?
    }
}
