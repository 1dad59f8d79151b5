//! A load balancer: it gives each connection to the next server that answers.

use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub struct Balancer {
    pub url: String,
    cuts: Arc<watch::Sender<()>>,
}

impl Balancer {
    pub async fn start(servers: &[&str]) -> Self {
        let (listener, cuts) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(watch::Sender::new(())));
        let balancer = Self { url: format!("http://{}", listener.local_addr().unwrap()), cuts: cuts.clone() };
        let mut servers = Vec::from_iter(servers.iter().map(|url| url.trim_start_matches("http://").to_owned()));
        tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                servers.rotate_left(1);
                tokio::spawn(relay(caller, servers.clone(), cuts.subscribe()));
            }
        });
        balancer
    }

    /// Ends every connection that is open, wherever it is in its request.
    pub fn cut(&self) {
        self.cuts.send_replace(());
    }
}

async fn relay(mut caller: TcpStream, servers: Vec<String>, mut cuts: watch::Receiver<()>) {
    for server in servers {
        let Ok(mut server) = TcpStream::connect(server).await else { continue };
        let _ = (caller.set_nodelay(true), server.set_nodelay(true));
        return tokio::select! {
            _ = tokio::io::copy_bidirectional(&mut caller, &mut server) => {}
            _ = cuts.changed() => {}
        };
    }
}
