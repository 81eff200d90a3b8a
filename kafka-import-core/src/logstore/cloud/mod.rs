//! What a logstore adds to `object_store`'s HTTP clients: time for large files, and plain errors.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions, RetryError};

use crate::units::{MIB, parse_duration};
use crate::{Error, ErrorKind};

/// An upload gets one `timeout` for each so many bytes.
const BYTES_PER_TIMEOUT: usize = 4 * MIB;

/// Makes `timeout` a limit on a stall. As a limit on a whole request, it would fail every try to
/// move a large segment over a slow link.
#[derive(Debug)]
pub(super) struct Patient(pub Arc<dyn HttpConnector>);

impl HttpConnector for Patient {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let text = options.get_config_value(&ClientConfigKey::Timeout).unwrap_or_default();
        let timeout = parse_duration(&text).map_err(|error| object_store::Error::Generic {
            store: "HTTP",
            source: error.about("timeout").into(),
        })?;
        let mut options = options.clone().with_timeout_disabled();
        if options.get_config_value(&ClientConfigKey::ReadTimeout).is_none() {
            options = options.with_read_timeout(timeout);
        }
        Ok(HttpClient::new(Clients {
            usual: self.0.connect(&options)?,
            large: OnceLock::new(),
            connector: self.0.clone(),
            options,
            timeout,
        }))
    }
}

#[derive(Debug)]
struct Clients {
    usual: HttpClient,
    /// For large uploads, since a client's read timeout runs while the request is still being sent.
    large: OnceLock<HttpClient>,
    connector: Arc<dyn HttpConnector>,
    options: ClientOptions,
    timeout: Duration,
}

impl Clients {
    fn large(&self) -> Result<&HttpClient, HttpError> {
        if let Some(client) = self.large.get() {
            return Ok(client);
        }
        let client = self.connector.connect(&self.options.clone().with_read_timeout_disabled());
        let client = client.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        Ok(self.large.get_or_init(|| client))
    }
}

#[async_trait::async_trait]
impl HttpService for Clients {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let shares = request.body().content_length().div_ceil(BYTES_PER_TIMEOUT);
        if shares <= 1 {
            return self.usual.execute(request).await;
        }
        let upload = async {
            let (head, body) = self.large()?.execute(request).await?.into_parts();
            Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
        };
        let limit = self.timeout.saturating_mul(shares as u32);
        let outcome = tokio::time::timeout(limit, upload).await;
        outcome.map_err(|elapsed| HttpError::new(HttpErrorKind::Timeout, elapsed))?
    }
}

/// Corrects `error`, where `cause` shows that waiting will not help or has more than may be shown.
pub(super) fn explain(error: Error, cause: &(dyn std::error::Error + 'static)) -> Error {
    if cause
        .downcast_ref::<HttpError>()
        .is_some_and(|it| it.kind() == HttpErrorKind::InvalidRequest)
    {
        return Error::config(format!("{error}; an http:// endpoint needs allow_http = \"true\""));
    }
    let Some(reply) = cause.downcast_ref::<RetryError>() else { return error };
    let body = reply.body().unwrap_or_default();
    let code = element(body, "Code");
    // `object_store` gives the same error for most statuses as for a server that is down.
    let kind = match (reply.status().map(u16::from), code.unwrap_or_default()) {
        (_, "ExpiredToken" | "InvalidToken") => ErrorKind::Denied,
        (_, "OperationAborted") => ErrorKind::Unavailable,
        (Some(405 | 411 | 413 | 501), _)
        | (
            Some(400),
            "AuthorizationHeaderMalformed"
            | "EntityTooLarge"
            | "InvalidArgument"
            | "InvalidBucketName"
            | "InvalidHeaderValue"
            | "InvalidRequest"
            | "InvalidResourceName"
            | "KMS.NotFoundException",
        ) => ErrorKind::Failed,
        _ => error.kind(),
    };
    let Some(code) = code else { return Error::new(kind, error) };
    // The rest of S3's reply can repeat the request's session token.
    let said = element(body, "Message").and_then(|text| text.lines().next()).unwrap_or_default();
    Error::new(kind, error.to_string().replace(body, &format!("{code}: {said}")))
}

/// Why a client cannot be built.
pub(super) fn misconfigured(error: object_store::Error) -> Error {
    let message = error.to_string();
    // The path in this message is the private key itself if the two options were mixed up.
    match message.rsplit_once(": ").filter(|_| message.contains("open service account file")) {
        Some((_, cause)) => Error::config(format!(
            "cannot open the service account's file: {cause}; give its path as service_account, \
             or its content as service_account_key"
        )),
        None => Error::config(message),
    }
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

#[cfg(all(test, feature = "s3"))]
mod tests;
