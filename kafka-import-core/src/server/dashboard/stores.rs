//! The card of a logstore.

use jiff::Timestamp;

use super::html::{Html, html};
use super::recent::Recent;
use super::{RATE_WINDOW, View};
use crate::Size;
use crate::server::snapshot::Store;
use crate::server::words::count;

pub(super) fn card(view: &View, index: usize, recent: &Recent) -> Html {
    let earlier = view.history.before(RATE_WINDOW);
    let store = &view.now.stores[index];
    let before = earlier.stores.get(index).unwrap_or(store);
    let commits = store.activity.commits - before.activity.commits;
    let commit_time =
        (store.activity.commit_time - before.activity.commit_time).checked_div(commits as u32);
    html!(
        r#"<section class="card"><header><h3>{}</h3><span class="dim">{} logs · {} in {} segments{} · {} conflicts</span></header>
        {}<h4>Shards: {} of at most {}, each taking {}</h4><div class="shards">{}</div>
        <div class="lists"><div><h4>Recent events</h4>{}</div><div><h4>Recent rejects</h4>{}</div></div>{}</section>"#,
        store.name,
        count(store.logs),
        Size(store.bytes),
        store.segments,
        commit_time
            .map(|time| format!(" · commits take {} ms", time.as_millis()))
            .unwrap_or_default(),
        count(store.activity.conflicts),
        usage(store),
        store.shards.len(),
        store.max_shards,
        store.shard_rate.map_or("any rate".into(), |rate| format!("up to {}/s", Size(rate))),
        shards(store, before, (view.now.at - earlier.at).as_secs_f64().max(0.001)),
        list(recent.events.iter().map(|event| (event.time, html!("{}", event.kind)))),
        list(recent.rejects.iter().map(|it| {
            (
                it.time,
                html!("<b>{}</b> {}: {}<code>{}</code>", it.reason, it.origin, it.detail, it.text),
            )
        })),
        recent
            .trouble
            .iter()
            .map(|why| html!(r#"<p class="dim">These lists may be old: {}</p>"#, why))
            .collect::<Html>(),
    )
}

fn usage(store: &Store) -> Html {
    let Some(usage) = store.usage else { return Html::default() };
    let share = |bytes| bytes as f64 / usage.capacity.max(1) as f64;
    html!(
        r#"<h4>Usage: {} of {}{}</h4><div class="usage {}">{}</div>"#,
        Size(usage.used),
        Size(usage.capacity),
        usage.watermark.map_or(" on its disk".into(), |mark| format!(
            ", with the watermark at {}",
            Size(mark)
        )),
        if usage.watermark.is_some_and(|mark| usage.used >= mark) { "full" } else { "" },
        bar(share(usage.used), usage.watermark.map(share)),
    )
}

/// A bar filled to `share`, with a line at `mark`.
fn bar(share: f64, mark: Option<f64>) -> Html {
    let percent = |share: f64| format!("{:.1}%", share.min(1.0) * 100.0);
    let mark = mark
        .map(|mark| html!(r#"<rect class="mark" x="{}" width="2" height="100%"/>"#, percent(mark)));
    html!(
        r#"<svg class="bar"><rect width="{}" height="100%"/>{}</svg>"#,
        percent(share),
        mark.unwrap_or_default()
    )
}

fn shards(store: &Store, before: &Store, seconds: f64) -> Html {
    let rates = store.shards.iter().map(|shard| {
        let earlier =
            before.shards.iter().find(|other| other.id == shard.id).map_or(0, |other| other.bytes);
        (shard, shard.bytes.saturating_sub(earlier) as f64 / seconds)
    });
    let rates: Vec<_> = rates.collect();
    let limit = store.shard_rate.map_or_else(
        || rates.iter().map(|(_, rate)| *rate).fold(1.0, f64::max),
        |rate| rate as f64,
    );
    let tiles = rates.iter().map(|(shard, rate)| {
        let (first, last) = shard.hashes;
        let is_full = shard.throttled || (store.shard_rate.is_some() && *rate >= 0.9 * limit);
        html!(
            r#"<div class="shard {}" title="{}"><p><b>#{}</b><span>{}/s</span></p>{}<p class="dim"><code>{}</code><span>{}</span></p></div>"#,
            if is_full { "full" } else { "" },
            format!("{first:032x} to {last:032x}"),
            shard.id,
            Size(*rate as u64),
            bar(rate / limit, None),
            format!("{:04x}–{:04x}", first >> 112, last >> 112),
            if is_full { "at limit" } else { "" },
        )
    });
    tiles.collect()
}

fn list(items: impl ExactSizeIterator<Item = (Timestamp, Html)>) -> Html {
    if items.len() == 0 {
        return html!(r#"<p class="dim">None.</p>"#);
    }
    let items = items.map(|(time, what)| {
        html!("<li><time>{}</time><span>{}</span></li>", time.strftime("%b %d %T"), what)
    });
    html!(r#"<ul class="recent">{}</ul>"#, items.collect::<Html>())
}
