//! The server's port, with TLS or without.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::serve::ListenerExt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tls_listener::TlsListener;
use tls_listener::rustls::TlsAcceptor;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use crate::{Config, Tls};

/// After a restart, all workers call at once.
const BACKLOG: u32 = 4096;

pub struct Listener {
    pub address: SocketAddr,
    port: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub fn bind(config: &Config) -> Result<Self> {
        let tls = config.tls.as_ref().map(acceptor).transpose()?;
        let listen = || {
            let socket = if config.listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(config.listen)?;
            socket.listen(BACKLOG)
        };
        let port = listen().with_context(|| format!("cannot listen on {}; change `listen`", config.listen))?;
        Ok(Self { address: port.local_addr()?, port, tls })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    pub async fn serve(self, router: Router, stopping: CancellationToken) -> std::io::Result<()> {
        let (app, stop) = (router.into_make_service_with_connect_info::<SocketAddr>(), stopping.cancelled_owned());
        // Nagle's algorithm would hold each small answer back for 40 ms.
        match self.tls {
            Some(tls) => {
                let port = TlsListener::new(tls, self.port).tap_io(|stream| drop(stream.get_ref().0.set_nodelay(true)));
                axum::serve(port, app).with_graceful_shutdown(stop).await
            }
            None => {
                axum::serve(self.port.tap_io(|stream| drop(stream.set_nodelay(true))), app)
                    .with_graceful_shutdown(stop)
                    .await
            }
        }
    }
}

fn acceptor(Tls { certificate_file, key_file }: &Tls) -> Result<TlsAcceptor> {
    let unreadable = || {
        format!(
            "cannot read certificates from {}; `tls.certificate_file` has to be a PEM file",
            certificate_file.display()
        )
    };
    let chain: Vec<_> =
        CertificateDer::pem_file_iter(certificate_file).and_then(Iterator::collect).with_context(unreadable)?;
    ensure!(!chain.is_empty(), unreadable());
    let unreadable = || {
        format!("cannot read a key from {}; `tls.key_file` has to be a PEM file with no password", key_file.display())
    };
    let key = PrivateKeyDer::from_pem_file(key_file).with_context(unreadable)?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is our one backend")]
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key);
    Ok(Arc::new(config.context("`tls.key_file` does not fit the first certificate of `tls.certificate_file`")?).into())
}
