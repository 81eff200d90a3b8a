//! Accepts connections, and cuts off those that are slow or endless.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::ServerConfig;
use crate::units::KIB;

/// After this a connection is closed between requests, which also rids us of one that never reads.
const LIFETIME: Duration = Duration::from_secs(300);
/// How long the rest of a refused request is read, so that its sender gets the reply and no reset.
const LINGER: Duration = Duration::from_secs(2);

/// Serves until `stop`, and then until the requests under way are answered.
pub(super) async fn serve(
    listener: TcpListener,
    app: Router,
    config: &ServerConfig,
    stop: CancellationToken,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < config.max_connections => match accepted {
                Ok((stream, _)) => {
                    connections.spawn(converse(stream, app.clone(), config.timeout, stop.clone()));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                }
            },
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn converse(mut stream: TcpStream, app: Router, patience: Duration, stop: CancellationToken) {
    // A failure here or below is the client's to notice.
    let _ = stream.set_nodelay(true);
    {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(32 * KIB);
        let connection =
            builder.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(app));
        let mut connection = std::pin::pin!(connection);
        if !matches!(
            timeout(LIFETIME, stop.run_until_cancelled(&mut connection)).await,
            Ok(Some(_))
        ) {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(2 * patience, connection).await;
        }
    }
    if stream.shutdown().await.is_ok() {
        let mut nowhere = tokio::io::sink();
        let _ =
            timeout(LINGER, stop.run_until_cancelled(tokio::io::copy(&mut stream, &mut nowhere)))
                .await;
    }
}
