//! Stands in for a node, so that a real API server can forward ports to processes on loopback.

use std::sync::Arc;

use admission_gateway_tests::{Ca, Cluster, server_tls};
use futures_util::{SinkExt, StreamExt};
use http::header::SEC_WEBSOCKET_PROTOCOL;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_tungstenite::tungstenite::{Message, Result};

pub const NODE: &str = "loopback";
const DATA: u8 = 0;
const ERRORS: u8 = 1;

/// Registers the node. Any port of a Pod on it is that port on loopback.
pub async fn start(cluster: &Cluster) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let node = json!({"metadata": {"name": NODE}, "status": {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr().unwrap().port()}},
    }});
    cluster.api().post("/api/v1/nodes", &node).await.success();
    let tls = TlsAcceptor::from(Arc::new(server_tls(&Ca::generate().loopback(), None)));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(forward(tls.clone(), stream));
        }
    });
}

async fn forward(tls: TlsAcceptor, stream: TcpStream) -> Result<()> {
    let mut port = 0_u16;
    let agree = |request: &Request, mut response: Response| {
        let (_, number) = request.uri().query().unwrap().split_once('=').unwrap();
        port = number.parse().unwrap();
        let protocol = "v4.channel.k8s.io".parse().unwrap();
        (response.headers_mut()).insert(SEC_WEBSOCKET_PROTOCOL, protocol);
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(tls.accept(stream).await?, agree).await?;
    let on = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [DATA, ERRORS] {
        socket.send(on(channel, &port.to_le_bytes())).await?;
    }
    let mut pod = match TcpStream::connect(("127.0.0.1", port)).await {
        Ok(pod) => pod,
        Err(error) => {
            socket
                .send(on(ERRORS, error.to_string().as_bytes()))
                .await?;
            // Closing first could reset the connection before the complaint is read.
            while let Some(Ok(_)) = socket.next().await {}
            return Ok(());
        }
    };
    let mut buffer = vec![0; 32 << 10];
    loop {
        tokio::select! {
            message = socket.next() => match message {
                Some(Ok(Message::Binary(bytes))) => pod.write_all(&bytes[1..]).await?,
                _ => return Ok(()),
            },
            read = pod.read(&mut buffer) => match read? {
                0 => return socket.close(None).await,
                length => socket.send(on(DATA, &buffer[..length])).await?,
            },
        }
    }
}
