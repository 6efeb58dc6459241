//! Signs requests with whatever the standard AWS credential chain finds.

use std::time::Duration;

use bytes::Bytes;
use hyper::{Request, Response};
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, RequestSigner, StaticCredentialProvider,
};
use reqsign_core::{Context, Error, HttpSend, OsEnv, Signer, Sleep};

use crate::net::{Endpoint, WebUrl};

const FETCH_TIME: Duration = Duration::from_secs(5);

pub fn new(region: &str, keys: Option<super::AwsKeys>) -> Signer<Credential> {
    let context = Context::new()
        .with_env(OsEnv)
        .with_crypto(reqsign_crypto_rustcrypto::RustCryptoProvider::new())
        .with_file_read(reqsign_file_read_tokio::TokioFileRead)
        .with_command_execute(reqsign_command_execute_tokio::TokioCommandExecute)
        .with_http_send(Runtime)
        .with_sleep(Runtime);
    let signer =
        Signer::new(context, DefaultCredentialProvider::new(), RequestSigner::new("sqs", region));
    keys.into_iter().fold(signer, |signer, keys| {
        signer.with_credential_provider(StaticCredentialProvider::new(
            keys.access_key_id.trim(),
            keys.secret_access_key.trim(),
        ))
    })
}

#[derive(Debug)]
struct Runtime;

impl HttpSend for Runtime {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let endpoint =
            Endpoint::new(WebUrl(request.uri().clone()), &Default::default(), FETCH_TIME, 1 << 20);
        let answer = endpoint.map_err(Error::unexpected)?.call(request).await;
        answer.map_err(|error| Error::unexpected(error.to_string()))
    }
}

impl Sleep for Runtime {
    async fn sleep(&self, duration: Duration) -> Result<(), Error> {
        tokio::time::sleep(duration).await;
        Ok(())
    }
}
