//! Stands in for the server when the crate is built without it.

use std::net::SocketAddr;

use crate::{Config, Handle, Result, Until};

pub(crate) enum Server {}

impl Server {
    pub(crate) async fn start(_: &Config, _: &Handle, _: Until) -> Result<Option<Self>> {
        Ok(None)
    }

    pub(crate) fn address(&self) -> Option<SocketAddr> {
        match *self {}
    }

    pub(crate) async fn run(self, _: impl Future<Output = ()>) {
        match self {}
    }
}
