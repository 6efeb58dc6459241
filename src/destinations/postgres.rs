//! `postgres`: runs one statement for each message, with jq results bound to its parameters.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Either, Encode, Executor, PgConnection, Postgres,
    Row, SqlSafeStr, Statement, Type, ValueRef,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgConnectOptions, PgTypeInfo},
};
use tokio::{
    sync::{OnceCell, Semaphore},
    time::timeout,
};

use crate::{
    channel::{Content, Context, Deliver, Preview, Receipt, StepError},
    expr::{Expression, Limits, Program},
    store::Location,
};

const MAX_CONNECTIONS: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "PostgresDestination")]
pub struct Settings {
    /// `postgres://user:password@host/database`.
    pub url: String,
    /// One statement, with `$1`, `$2` and so on.
    statement: String,
    /// A jq expression for each.
    #[serde(default)]
    #[schemars(with = "crate::setting::Texts")]
    parameters: Vec<Program>,
}

pub struct ToPostgres {
    options: PgConnectOptions,
    timeout: Duration,
    statement: String,
    parameters: Vec<Expression>,
    /// Not the driver's pool, which hides a refused connection behind its own timeout.
    idle: parking_lot::Mutex<Vec<PgConnection>>,
    slots: Semaphore,
    types: parking_lot::Mutex<std::sync::Arc<OnceCell<Types>>>,
}

/// What Postgres takes the statement's parameters to be.
struct Types {
    /// Each with whether it is JSON.
    each: Vec<(PgTypeInfo, bool)>,
    /// Turns texts into values of those types, since the driver sends only binary values.
    conversion: String,
}

/// A value in Postgres's own binary form.
struct Binary(PgTypeInfo, Option<Vec<u8>>);

impl Type<Postgres> for Binary {
    fn type_info() -> PgTypeInfo {
        <str as Type<Postgres>>::type_info()
    }
}

impl Encode<'_, Postgres> for Binary {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        Ok(self
            .1
            .as_ref()
            .map(|it| buffer.extend_from_slice(it))
            .map_or(IsNull::Yes, |()| IsNull::No))
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(self.0.clone())
    }
}

impl ToPostgres {
    pub fn new(settings: Settings, limits: Limits, timeout: Duration) -> Result<Self, String> {
        let Ok(Location::Postgres(options)) = Location::parse(&settings.url) else {
            return Err("`url` is not like postgres://user:password@host:5432/database".into());
        };
        if settings.statement.contains("{{") && settings.parameters.is_empty() {
            return Err(
                "a statement takes no {{ expression }}; write $1, and give it in `parameters`"
                    .into(),
            );
        }
        Ok(Self {
            options: options.application_name("culvert").disable_statement_logging(),
            timeout,
            statement: settings.statement,
            parameters: settings
                .parameters
                .into_iter()
                .map(|it| Expression::new(it, limits))
                .collect(),
            idle: Default::default(),
            slots: Semaphore::new(MAX_CONNECTIONS),
            types: Default::default(),
        })
    }

    async fn connection(&self) -> Result<PgConnection, sqlx::Error> {
        let idle = self.idle.lock().pop();
        // Without the ping, a connection that had closed would leave the send in doubt.
        if let Some(mut connection) = idle
            && connection.ping().await.is_ok()
        {
            return Ok(connection);
        }
        self.options.connect().await
    }

    async fn values(&self, cx: &Context) -> Result<Vec<Box<RawValue>>, StepError> {
        let (mut cx, mut values) = (cx.clone(), Vec::new());
        for (expression, number) in self.parameters.iter().zip(1..) {
            values.push(
                expression
                    .json(&mut cx)
                    .await
                    .map_err(|error| error.about(&format!("${number}")))?,
            );
        }
        Ok(values)
    }

    async fn learn_types(&self, connection: &mut PgConnection) -> Result<Types, StepError> {
        let prepared = connection
            .prepare(AssertSqlSafe(self.statement.clone()).into_sql_str())
            .await
            .map_err(unsent)?;
        let types = prepared.parameters().and_then(Either::left).unwrap_or_default();
        if types.len() != self.parameters.len() {
            let (needed, given) = (types.len(), self.parameters.len());
            return Err(StepError::permanent(format!(
                "the statement takes {needed} parameters, and the config gives {given}"
            )));
        }
        let (mut each, mut casts) = (Vec::new(), Vec::new());
        for (info, number) in types.iter().zip(1..) {
            let name = sqlx::query_scalar("SELECT format_type($1, -1)").bind(info.oid());
            let name: String = name.fetch_one(&mut *connection).await.map_err(unsent)?;
            let unquoted = if matches!(&*name, "json[]" | "jsonb[]") { "" } else { "_text" };
            casts.push(match name.ends_with("[]") {
                true => format!("CASE WHEN ${number}::text IS NOT NULL THEN ARRAY(SELECT jsonb_array_elements{unquoted}(${number}::text::jsonb))::{name} END"),
                false => format!("${number}::text::{name}"),
            });
            each.push((info.clone(), matches!(&*name, "json" | "jsonb")));
        }
        Ok(Types { each, conversion: format!("SELECT {}", casts.join(", ")) })
    }

    async fn run(
        &self,
        connection: &mut PgConnection,
        values: &[Box<RawValue>],
        cx: &Context,
    ) -> Result<(), StepError> {
        let known = self.types.lock().clone();
        let Types { each, conversion } =
            known.get_or_try_init(|| self.learn_types(connection)).await?;
        let mut convert = sqlx::query(AssertSqlSafe(conversion.clone()));
        for (value, (_, is_json)) in values.iter().zip(each) {
            let unquoted = serde_json::from_str::<String>(value.get()).ok().filter(|_| !is_json);
            convert = convert
                .bind((value.get() != "null").then(|| unquoted.unwrap_or(value.to_string())));
        }
        let converted = convert.fetch_one(&mut *connection).await.map_err(unsent)?;
        let mut statement = sqlx::query(AssertSqlSafe(self.statement.clone()));
        for (index, (info, _)) in each.iter().enumerate() {
            let value = converted.try_get_raw(index)?;
            let bytes =
                (!value.is_null()).then(|| value.as_bytes().map(<[u8]>::to_vec)).transpose();
            statement = statement.bind(Binary(info.clone(), bytes.map_err(StepError::permanent)?));
        }
        cx.check_lease()?;
        match statement.execute(connection).await {
            Ok(_) => Ok(()),
            Err(error @ sqlx::Error::Database(_)) => Err(unsent(error)),
            Err(error) => Err(StepError::unknown(error)),
        }
    }
}

/// For an error that left the database as it was.
fn unsent(error: sqlx::Error) -> StepError {
    let Some(refusal) = error.as_database_error() else { return StepError::transient(error) };
    let code = refusal.code().unwrap_or_default();
    let said = format!("{} (SQLSTATE {code})", refusal.message());
    // Connections, a read-only standby, conflicts, resources, locks and shutdowns.
    let passing =
        ["08", "25", "40", "53", "55", "57", "58"].iter().any(|class| code.starts_with(class));
    if passing { StepError::transient(said) } else { StepError::rejected(said) }
}

#[async_trait]
impl Deliver for ToPostgres {
    async fn deliver(&self, cx: &Context) -> Result<Receipt, StepError> {
        let values = self.values(cx).await?;
        let connect = async { (self.slots.acquire().await, self.connection().await) };
        let late = |_| StepError::transient("cannot connect: timed out");
        let (_slot, connection) =
            timeout(self.timeout.mul_f64(0.6), connect).await.map_err(late)?;
        let mut connection =
            connection.map_err(|error| StepError::transient(format!("cannot connect: {error}")))?;
        let result = self.run(&mut connection, &values, cx).await;
        if result.as_ref().is_err_and(|it| {
            ["(SQLSTATE 22", "(SQLSTATE 42", "(SQLSTATE 0A"]
                .iter()
                .any(|code| it.0.message.contains(code))
        }) {
            // The table may be changed to mend this, so nothing that was learned of it is kept.
            *self.types.lock() = Default::default();
            connection.clear_cached_statements().await.ok();
        }
        self.idle.lock().push(connection);
        result.map(|()| Receipt::default())
    }

    async fn preview(&self, cx: &Context) -> Result<Preview, StepError> {
        Ok(Preview { content: Some(Content::json(&self.values(cx).await?)?), ..Preview::default() })
    }
}
