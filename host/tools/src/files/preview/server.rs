//! The sockets behind a [`Site`].

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use remit_sandbox::Workspace;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::site::Site;

const MAX_CONNECTIONS: usize = 64;

/// Dropping it closes its ports and their connections.
pub(super) struct Server {
    site: Arc<Site>,
    _listeners: JoinSet<()>,
}

impl Server {
    #[expect(clippy::disallowed_methods, reason = "the preview's own ports, on loopback")]
    pub(super) async fn start(workspace: Arc<Workspace>) -> io::Result<Self> {
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (outer, inner) = (bind().await?, bind().await?);
        let site = Arc::new(Site::new(workspace, outer.local_addr()?, inner.local_addr()?));
        let listeners = JoinSet::from_iter(
            [(outer, false), (inner, true)].map(|(port, is_inner)| serve(port, site.clone(), is_inner)),
        );
        Ok(Self { site, _listeners: listeners })
    }

    pub(super) fn site(&self) -> &Site {
        &self.site
    }
}

async fn serve(listener: TcpListener, site: Arc<Site>, is_inner: bool) {
    let mut connections = JoinSet::new();
    loop {
        while connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((socket, _)) = listener.accept().await else {
            // Most likely no descriptor is free.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let site = site.clone();
        let answer = service_fn(move |request: hyper::Request<_>| {
            let (site, (head, _)) = (site.clone(), request.into_parts());
            tokio::task::spawn_blocking(move || site.answer(&head, is_inner))
        });
        // With a timer, hyper drops a client that sends nothing for 30 seconds.
        connections
            .spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), answer));
    }
}
