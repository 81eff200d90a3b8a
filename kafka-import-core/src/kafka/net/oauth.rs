//! Tokens from an OIDC endpoint, by the client credentials grant.

use std::error::Error as _;
use std::time::Duration;

use reqwest::{Certificate, StatusCode, redirect};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::form_urlencoded::byte_serialize;

use super::{credential, tls};
use crate::kafka::SaslConfig;
use crate::units::MIB;
use crate::{Error, ErrorKind, Result, Secret};

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// Taken for a token whose endpoint does not say how long it lasts.
const ASSUMED_SECONDS: f64 = 60.0;

/// One token for all of a client's connections, and when to replace it.
#[derive(Default)]
pub(super) struct Tokens(Mutex<Option<(Secret, Instant)>>);

impl Tokens {
    pub(super) async fn get(
        &self,
        config: &SaslConfig,
        url: &str,
        secret: &Secret,
    ) -> Result<Secret> {
        let mut cached = self.0.lock().await;
        if let Some((token, _)) = cached.as_ref().filter(|(_, stale)| Instant::now() < *stale) {
            return Ok(token.clone());
        }
        let asked = Instant::now();
        let (token, lifetime) = request(config, url, secret)
            .await
            .map_err(|error| error.about("needs a token from sasl.token_url"))?;
        // Sooner than sessions are renewed, so that a renewal brings a new token.
        *cached = Some((token.clone(), asked + lifetime / 2));
        Ok(token)
    }

    pub(super) async fn forget(&self) {
        *self.0.lock().await = None;
    }
}

/// Boxed, or an HTTP client would be part of every future that may reconnect, too deep for callers
/// to prove `Send`.
fn request<'a>(
    config: &'a SaslConfig,
    url: &'a str,
    secret: &'a Secret,
) -> futures::future::BoxFuture<'a, Result<(Secret, Duration)>> {
    Box::pin(post(config, url, secret))
}

async fn post(config: &SaslConfig, url: &str, secret: &Secret) -> Result<(Secret, Duration)> {
    let mut builder =
        reqwest::Client::builder().timeout(REQUEST_TIME).redirect(redirect::Policy::none());
    if let Some(trusted) =
        tls::certificates("sasl.token_ca", None, config.token_ca_file.as_deref())?
    {
        builder = builder.tls_certs_only(trusted.iter().flat_map(|der| Certificate::from_der(der)));
    }
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(config.scope.as_deref().map(|scope| ("scope", scope)));
    // RFC 6749, section 2.3.1: both halves are form-encoded before they are joined.
    let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
    let id = config.client_id.as_deref().unwrap_or_default();
    let post = builder.build().map_err(unreachable)?.post(url);
    let post = post.basic_auth(encoded(id), Some(encoded(secret.expose()))).form(&form);
    let mut response = post.send().await.map_err(unreachable)?;
    let mut body = Vec::new();
    while body.len() < MIB
        && let Some(chunk) = response.chunk().await.map_err(unreachable)?
    {
        body.extend_from_slice(&chunk);
    }
    interpret(response.status(), &serde_json::from_slice(&body).unwrap_or_default(), secret)
}

fn interpret(status: StatusCode, body: &Value, secret: &Secret) -> Result<(Secret, Duration)> {
    if let Some(token) = body["access_token"].as_str().filter(|_| status.is_success()) {
        // Some providers send the number as a string.
        let stated = &body["expires_in"];
        let seconds =
            stated.as_f64().or_else(|| stated.as_str()?.parse::<u32>().ok().map(f64::from));
        let seconds = seconds.unwrap_or(ASSUMED_SECONDS).clamp(0.0, 86_400.0);
        return Ok((token.into(), Duration::from_secs_f64(seconds)));
    }
    let (kind, remedy) = match status.as_u16() {
        400 | 401 | 403 => (ErrorKind::Denied, "check client_id, client_secret and scope"),
        408 | 429 | 500.. => (ErrorKind::Unavailable, "it may be down"),
        _ => (ErrorKind::Config, "check that it is the token endpoint"),
    };
    let code = credential::quote(body["error"].as_str().unwrap_or("no token"), secret);
    Err(Error::new(kind, format!("it answered {status} ({code}); {remedy}")))
}

fn unreachable(error: reqwest::Error) -> Error {
    // The URL may hold a secret, and only the innermost cause says what happened.
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    Error::unavailable(format!("it cannot be reached ({})", cause.unwrap_or(&error)))
}
