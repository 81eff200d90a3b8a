//! Decides who may use the server.

use std::net::IpAddr;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::problem::Problem;
use crate::Secret;

pub(super) struct Guard {
    /// Digests are compared, so that not even the token's length shows in the time taken.
    token: Option<Digest>,
}

impl Guard {
    pub(super) fn new(token: Option<&Secret>) -> Self {
        Self { token: token.map(|token| digest(&SHA256, token.expose().trim().as_bytes())) }
    }

    /// `open` paths need no token.
    pub(super) fn check(
        &self,
        method: &Method,
        headers: &HeaderMap,
        open: bool,
    ) -> Result<(), Problem> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let forbidden = |cause, message| Err(Problem::new(StatusCode::FORBIDDEN, cause, message));
        let host = text("host").unwrap_or_default();
        // Another site can point its own name at 127.0.0.1, and is then the same origin.
        if self.token.is_none() && !is_loopback(host) {
            let message = "with no token, Host must be localhost or a loopback address; set server.token to use another name";
            return forbidden("bad_host", message);
        }
        let foreign_origin = text("origin").is_some_and(|origin| {
            origin.split_once("://").is_none_or(|(_, origin)| !origin.eq_ignore_ascii_case(host))
        });
        let followed_link = method == Method::GET && text("sec-fetch-dest") == Some("document");
        let foreign_site = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"));
        if foreign_origin || (foreign_site && !followed_link) {
            return forbidden("cross_site", "requests made by another site's pages are refused");
        }
        let Some(token) = self.token.as_ref().filter(|_| !open) else { return Ok(()) };
        let given = text("authorization").and_then(credentials).unwrap_or_default();
        verify_slices_are_equal(digest(&SHA256, &given).as_ref(), token.as_ref()).map_err(|_| {
            let message = "send the server's token as `Authorization: Bearer TOKEN`, or as the password of any user";
            Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
        })
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// A bearer token, or the password of basic authentication.
fn credentials(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, value) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = STANDARD.decode(value.trim()).ok()?;
        return Some(pair[memchr::memchr(b':', &pair)? + 1..].to_vec());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(
        token: Option<&str>,
        method: Method,
        headers: &[(&'static str, &str)],
    ) -> &'static str {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let guard = Guard::new(token.map(Secret::from).as_ref());
        guard
            .check(&method, &headers.collect(), false)
            .map_or_else(|problem| problem.cause, |()| "ok")
    }

    #[test]
    fn without_a_token_only_loopback_names_are_served() {
        for host in ["localhost", "LOCALHOST:80", "127.0.0.1:9", "127.1.2.3", "[::1]:9"] {
            assert_eq!(verdict(None, Method::GET, &[("host", host)]), "ok", "{host}");
        }
        for host in [
            "",
            "site.example",
            "localhost.example:9",
            "127.0.0.1.example",
            "localhost@site.example",
        ] {
            assert_eq!(verdict(None, Method::GET, &[("host", host)]), "bad_host", "{host}");
        }
    }

    #[test]
    fn other_sites_may_link_to_the_dashboard_and_nothing_more() {
        let host = ("host", "localhost:9");
        for origin in ["null", "http://site.example", "http://localhost:10"] {
            assert_eq!(verdict(None, Method::POST, &[host, ("origin", origin)]), "cross_site");
        }
        assert_eq!(verdict(None, Method::POST, &[host, ("origin", "http://localhost:9")]), "ok");
        let from_afar = |dest| [host, ("sec-fetch-site", "cross-site"), ("sec-fetch-dest", dest)];
        assert_eq!(verdict(None, Method::GET, &from_afar("document")), "ok");
        assert_eq!(verdict(None, Method::GET, &from_afar("script")), "cross_site");
        assert_eq!(verdict(None, Method::POST, &from_afar("document")), "cross_site");
    }

    #[test]
    fn the_token_is_taken_as_bearer_or_password() {
        let with = |value| {
            verdict(Some("a:b"), Method::GET, &[("host", "logs.example"), ("authorization", value)])
        };
        let (right, wrong) = (
            format!("Basic {}", STANDARD.encode("me:a:b")),
            format!("Basic {}", STANDARD.encode("a:b")),
        );
        for value in ["Bearer a:b", "bearer  a:b", &right] {
            assert_eq!(with(value), "ok", "{value}");
        }
        for value in ["", "Bearer", "Bearer a:", "Bearer a:bc", "Token a:b", "Basic !", &wrong] {
            assert_eq!(with(value), "unauthorized", "{value}");
        }
    }
}
