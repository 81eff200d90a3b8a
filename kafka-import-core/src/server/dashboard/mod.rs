//! The page at `/`. It is drawn here, charts included; its script only fetches it again.

mod chart;
mod html;
mod recent;
mod sources;
mod stores;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use self::html::{Html, html};
use self::recent::Recent;
pub(super) use self::recent::RecentCache;
use self::sources::Card;
use self::verdict::{Level, Verdict};
use super::alarms::Alarms;
use super::history::{HOUR, History, MINUTES};
use super::snapshot::Snapshot;
use super::words::span;
use super::{Shared, Watch};
use crate::config::ALARMS;
use crate::{Size, clock};

pub(super) const STYLE: &str = include_str!("dashboard.css");
pub(super) const SCRIPT: &str = include_str!("dashboard.js");

/// The time over which a rate is taken.
const RATE_WINDOW: Duration = Duration::from_secs(10);
/// Only this many sources, the worst first, get charts.
const CHARTED: usize = 20;

struct View {
    history: History,
    alarms: Alarms,
    now: Arc<Snapshot>,
    /// How far back the charts go.
    span: Duration,
}

pub(super) async fn page(shared: Arc<Shared>, hour: bool) -> String {
    let recent = shared.recent.get(&shared.run.0.stores).await;
    let Watch { history, alarms } = shared.watch.borrow().clone();
    View { now: history.last(), history, alarms, span: if hour { HOUR } else { MINUTES } }
        .html(&recent)
        .0
}

impl View {
    fn html(&self, recent: &[Recent]) -> Html {
        let card = |(index, source)| Card {
            view: self,
            index,
            source,
            verdict: Verdict::of(&self.history, index),
        };
        let mut cards: Vec<_> = self.now.sources.iter().enumerate().map(card).collect();
        cards.sort_by_key(|card| card.verdict.level);
        let (level, headline) = self.headline(&cards);
        let current = |span| if self.span == span { "current" } else { "" };
        html!(
            r#"<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
            <title>{} · kimport</title><link rel="icon" href="data:,"><link rel="stylesheet" href="dashboard.css"><script src="dashboard.js" defer></script></head>
            <body><p id="offline" role="alert" hidden>kimport does not answer. What follows is the last that it said.</p>
            <main><nav><b>kimport</b><span class="dim">up {} · memory {} of {} · {} UTC</span><a class="{}" href="?">5 min</a><a class="{}" href="?hour">1 hour</a></nav>
            <section class="summary {}"><h1>{}</h1>{}{}</section><h2>Imports</h2>{}<h2>Logstores</h2>{}</main></body></html>"#,
            headline,
            span(self.now.at),
            Size(self.now.memory),
            Size(self.now.memory_budget),
            clock::now().strftime("%T"),
            current(MINUTES),
            current(HOUR),
            level.class(),
            headline,
            cards
                .iter()
                .filter(|card| card.verdict.level != Level::Fine)
                .map(explanation)
                .collect::<Html>(),
            self.ringing(),
            cards
                .iter()
                .enumerate()
                .map(|(rank, card)| card.html(rank < CHARTED))
                .collect::<Html>(),
            recent
                .iter()
                .enumerate()
                .map(|(index, recent)| stores::card(self, index, recent))
                .collect::<Html>(),
        )
    }

    fn headline(&self, cards: &[Card<'_>]) -> (Level, String) {
        match (cards.first().map(|card| &card.verdict), self.alarms.ringing.len()) {
            (Some(worst), _) if worst.level != Level::Fine => {
                let cause = worst.cause().map(|(cause, _)| format!(", held back by {cause}"));
                (worst.level, format!("{}{}", worst.word, cause.unwrap_or_default()))
            }
            (None, 0) => (Level::Fine, "Nothing to import".into()),
            (_, 0) => (Level::Fine, "Keeping up".into()),
            (_, 1) => (Level::Behind, "Keeping up, with an alarm".into()),
            (_, alarms) => (Level::Behind, format!("Keeping up, with {alarms} alarms")),
        }
    }

    fn ringing(&self) -> Html {
        let mut ringing: Vec<_> = self.alarms.ringing.iter().collect();
        ringing.sort_by_key(|(alarm, _)| ALARMS.iter().position(|name| *name == alarm.name));
        let lines = ringing.into_iter().map(|(alarm, ringing)| {
            html!(
                r#"<p class="alarm"><span class="pill">{}</span> <b>{}</b> {} <span class="dim">for {}</span></p>"#,
                alarm.name,
                alarm.import.as_ref().unwrap_or(&alarm.store),
                ringing.message,
                span(self.now.at - ringing.since),
            )
        });
        lines.collect()
    }
}

fn explanation(card: &Card<'_>) -> Html {
    let remedy = card
        .verdict
        .cause()
        .filter(|_| card.verdict.level == Level::Behind)
        .map(|(_, remedy)| remedy);
    html!("<p><b>{}</b>: {} {}</p>", card.title(), card.verdict.detail, remedy.unwrap_or_default())
}
