//! Serving an editor over the [Agent Client Protocol](https://agentclientprotocol.com), version 1.

mod approval;
mod cards;
mod connection;
mod diff;
mod prompt;
mod sdk;
mod settings;
mod thread;
mod transport;
mod updates;

use std::io;
use std::path::Path;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{ClientNotification, ClientRequest};
use agent_client_protocol::{Error, ErrorCode, on_receive_notification, on_receive_request};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use crate::log::Store;
use crate::{SessionBuilder, mcp};
use connection::Connection;
pub use sdk::Sdk;

type Describe = dyn Fn(&Path) -> Result<SessionBuilder, String> + Send + Sync;

/// Remit as an editor's agent. The editor answers permission requests; it cannot widen a session's grant.
pub struct Agent {
    store: Arc<dyn Store>,
    mcp: mcp::Client,
    describe: Box<Describe>,
    sdk: Option<Sdk>,
}

impl Agent {
    /// An agent that keeps its sessions in `store`, and reaches the editor's MCP servers through `mcp`.
    ///
    /// `describe` gives the session for a folder that the editor opens, or the reason why there can be none. It may
    /// block. The session's store, approver and id are set afterwards.
    pub fn new(
        store: Arc<dyn Store>,
        mcp: mcp::Client,
        describe: impl Fn(&Path) -> Result<SessionBuilder, String> + Send + Sync + 'static,
    ) -> Self {
        Self { store, mcp, describe: Box::new(describe), sdk: None }
    }

    /// Also serves the Python and TypeScript SDKs, which describe their own sessions and so can widen a grant.
    #[must_use]
    pub fn with_sdk(self, sdk: Sdk) -> Self {
        Self { sdk: Some(sdk), ..self }
    }

    /// Serves one editor until `input` ends or `stop` fires. Returns once all its sessions are closed.
    pub async fn serve(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
        stop: CancellationToken,
    ) -> io::Result<()> {
        let connection = Arc::new(Connection::new(self));
        let (requests, notifications) = (connection.clone(), connection.clone());
        let serving = agent_client_protocol::Agent
            .v1()
            .name("remit")
            .on_receive_request(
                async move |request: ClientRequest, responder, editor| {
                    requests.receive(request, responder, editor);
                    Ok(())
                },
                on_receive_request!(),
            )
            .on_receive_notification(
                async move |notification: ClientNotification, _editor| {
                    notifications.hear(notification);
                    Ok(())
                },
                on_receive_notification!(),
            )
            .connect_to(transport::lines(input, output));
        let served = stop.run_until_cancelled(serving).await;
        connection.close().await;
        served.transpose().map(drop).map_err(io::Error::other)
    }
}

// Editors show an error's message and not always its data, so the cause goes in the message.
fn refused(cause: impl ToString) -> Error {
    Error::new(ErrorCode::INVALID_PARAMS, cause.to_string())
}

fn failed(cause: impl ToString) -> Error {
    Error::new(ErrorCode::INTERNAL_ERROR, cause.to_string())
}
