//! Finds the logstore that a command line names, and what writes to it.

use super::{Config, HTTP_IMPORT, ImportConfig};
use crate::logstore::Location;
use crate::{Error, Result};

impl Config {
    /// The settings of what writes to a logstore under an import's name, which may be HTTP.
    pub(crate) fn writer(&self, logstore: &str, import: &str) -> Option<ImportConfig> {
        match self.server.http.get(logstore).filter(|_| import == HTTP_IMPORT) {
            Some(http) => Some(ImportConfig { routing: http.routing, ..http.parsing() }),
            None => {
                self.imports.get(import).filter(|_| self.logstore_of(import) == logstore).cloned()
            }
        }
    }

    /// The name of the logstore at this path or URL, however it is spelt, or with this name.
    pub fn logstore_at(&self, url: &str) -> Result<&str> {
        let identity = |url: &str| {
            let location = Location::parse(url).ok()?;
            match location.folder() {
                Some(folder) => Some(folder.canonicalize().ok()?.into_os_string()),
                None => Some(location.to_string().trim_end_matches('/').into()),
            }
        };
        let wanted = identity(url);
        let found =
            self.logstores.iter().find(|(_, it)| wanted.is_some() && identity(&it.url) == wanted);
        found.or(self.logstores.get_key_value(url)).map(|(name, _)| name.as_str()).ok_or_else(
            || {
                let names: Vec<_> = self.logstores.keys().map(String::as_str).collect();
                Error::config(format!(
                    "the configuration has no logstore there; give the path, URL or name of {}",
                    names.join(" or ")
                ))
            },
        )
    }
}
