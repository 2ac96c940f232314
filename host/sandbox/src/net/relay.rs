//! Passing TCP connections on.

use std::io;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

const MAX_CONNECTIONS: usize = 128;

/// Has `handle` deal with each client. Serves until it is dropped, which closes every connection.
pub(crate) async fn serve<F>(listener: &std::net::TcpListener, handle: impl Fn(TcpStream) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::from_std(listener.try_clone()?)?;
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                connections.spawn(handle(accepted?.0));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Copies each one's bytes to the other until both have closed.
pub(crate) async fn join(mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
