//! One message a line, of bounded length.

use std::io;

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub(super) fn lines(
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Lines<impl Sink<String, Error = io::Error> + Send + 'static, impl Stream<Item = io::Result<String>> + Send + 'static>
{
    Lines::new(
        Box::pin(sink::unfold(output, write_line)),
        Box::pin(stream::try_unfold(BufReader::new(input), read_line)),
    )
}

async fn write_line<W: AsyncWrite + Unpin>(mut output: W, line: String) -> io::Result<W> {
    output.write_all((line + "\n").as_bytes()).await?;
    output.flush().await?;
    Ok(output)
}

async fn read_line<R: AsyncRead + Unpin>(mut input: BufReader<R>) -> io::Result<Option<(String, BufReader<R>)>> {
    loop {
        let mut bytes = Vec::new();
        match (&mut input).take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut bytes).await? {
            0 => return Ok(None),
            length if length > MAX_MESSAGE_BYTES => {
                return Err(io::Error::other(format!("a message is over {} MB", MAX_MESSAGE_BYTES >> 20)));
            }
            _ if bytes.trim_ascii().is_empty() => {}
            _ => return Ok(Some((crate::catalog::decode(bytes.trim_ascii()), input))),
        }
    }
}
