//! How one content differs from another.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Expression, Limits};
use crate::channel::{Content, Context, StepError};

const PROGRAM: &str = r#"
    def step: if type == "number" then "[\(.)]" elif test("^[A-Za-z_]\\w*$") then ".\(.)" else ".[\(tojson)]" end;
    def part($of; $key): if $of | has($key) then [$of[$key]] else [] end;
    # Each side is a list of no value or one, so that a missing value differs from null.
    def changes($path; $before; $after):
      if ($before | tojson) == ($after | tojson) then empty
      elif ($before[0] | type) == ($after[0] | type) and ($before[0] | type | IN("object", "array")) then
        ([$before[0], $after[0] | keys_unsorted[]] | unique[]) as $key
        | changes($path + ($key | step); part($before[0]; $key); part($after[0]; $key))
      else {path: ($path | if startswith(".") then . else "." + . end)} + ({before: $before[]} // {}) + ({after: $after[]} // {})
      end;
    [limit(50; changes(""; .[:1]; .[1:]))]
"#;

/// One value that is added, removed or changed.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Difference {
    /// A jq path into the content, or `url` or `headers`.
    pub path: String,
    /// Missing if the value is new.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::setting::present"
    )]
    #[schema(value_type = Option<serde_json::Value>)]
    pub before: Option<Box<RawValue>>,
    /// Missing if the value is removed.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::setting::present"
    )]
    #[schema(value_type = Option<serde_json::Value>)]
    pub after: Option<Box<RawValue>>,
}

/// The first 50 differences.
pub async fn diff(before: &Content, after: &Content) -> Result<Vec<Difference>, StepError> {
    static DIFF: LazyLock<Result<Expression, String>> = LazyLock::new(|| {
        Ok(Expression::new(PROGRAM.parse()?, Limits { depth: 520, ..Limits::default() }))
    });
    if before.bytes() == after.bytes() {
        return Ok(Vec::new());
    }
    let mut both = Context::of(&Content::array_of(&[before, after])?);
    Ok(serde_json::from_str(
        DIFF.as_ref().map_err(StepError::permanent)?.json(&mut both).await?.get(),
    )?)
}
