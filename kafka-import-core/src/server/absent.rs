//! Stands in for the server when the crate is built without it.

use std::net::SocketAddr;

use crate::{Config, Error, Handle, Result, Until};

pub(crate) enum Server {}

impl Server {
    pub(crate) fn check(config: &Config) -> Result<()> {
        if config.server.is_wanted() {
            return Err(Error::config(
                "listen, alarms.webhook and HTTP logs need the `server` feature of kafka-import-core, which this build lacks",
            ));
        }
        Ok(())
    }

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
