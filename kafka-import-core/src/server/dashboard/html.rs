//! Markup that text cannot get into unescaped.

use std::fmt::Display;

/// Markup written here or by the chart library. It has no `Display`, so it is never escaped twice.
#[derive(Clone, Default)]
pub(super) struct Html(pub String);

pub(super) trait Fragment {
    fn markup(&self) -> String;
}

impl Fragment for Html {
    fn markup(&self) -> String {
        self.0.clone()
    }
}

impl<T: Display> Fragment for T {
    fn markup(&self) -> String {
        let text = self.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        text.replace('"', "&quot;").replace('\'', "&#39;")
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

/// Like `format!`, but escapes every argument that is not [`Html`]. Through `concat!`, the template
/// cannot capture a variable and so pass it by.
macro_rules! html {
    ($template:literal $(, $argument:expr)* $(,)?) => {
        Html(format!(concat!($template) $(, $crate::server::dashboard::html::Fragment::markup(&$argument))*))
    };
}
pub(super) use html;
