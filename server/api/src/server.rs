//! The HTTP server: its listener, its periodic cleanup and its graceful shutdown.

use std::io;
use std::net::TcpListener;
use std::sync::atomic::Ordering;
use std::time::Duration;

use actix_web::middleware::{Condition, from_fn};
use actix_web::rt::time::sleep;
use actix_web::web::Data;
use actix_web::{App, HttpServer, rt};

use crate::service::Service;
use crate::{headers, middleware, openapi, routes};

/// The time for requests in flight to finish, after the server has stopped accepting connections.
const SHUTDOWN_TIMEOUT_SECONDS: u64 = 25;
const CLEANUP_INTERVAL: Duration = Duration::from_secs(1);
/// Longer than a proxy keeps an idle connection, so that the proxy is the one to close it.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const MAX_CONNECTIONS: usize = 4096;
/// I/O takes a small fraction of the CPU time.
const THREADS_PER_WORKER: usize = 4;

impl Service {
    /// Serves until the process receives a shutdown signal, and then finishes the requests in flight.
    pub fn serve(mut self, listener: TcpListener) -> io::Result<()> {
        let tls = self.settings.tls.take();
        let uses_tls = tls.is_some();
        let service = Data::new(self);
        rt::System::new().block_on(async {
            rt::spawn(run_cleanup_loop(service.clone()));
            let shutdown = wait_for_shutdown(service.clone())?;
            let read_timeout = service.settings.read_timeout;
            let create_app = move || {
                let origins = &service.settings.allowed_origins;
                App::new()
                    .app_data(service.clone())
                    .wrap(Condition::new(!origins.is_empty(), headers::build_cors(origins.clone())))
                    .wrap(headers::build_security_headers(uses_tls))
                    .wrap(from_fn(middleware::record_request))
                    .service(openapi::get_document)
                    .configure(routes::register_routes)
            };
            let worker_count = rayon::current_num_threads().div_ceil(THREADS_PER_WORKER);
            let server = HttpServer::new(create_app)
                .workers(worker_count)
                .max_connections(MAX_CONNECTIONS.div_ceil(worker_count))
                .tcp_nodelay(true)
                // A disconnect then drops the request, which removes its job from the queue.
                .h1_allow_half_closed(false)
                .keep_alive(KEEP_ALIVE)
                .client_request_timeout(read_timeout)
                .tls_handshake_timeout(read_timeout)
                .shutdown_signal(shutdown)
                .shutdown_timeout(SHUTDOWN_TIMEOUT_SECONDS);
            match tls {
                Some(tls) => server.listen_rustls_0_23(listener, tls.0),
                None => server.listen(listener),
            }?
            .run()
            .await
        })
    }
}

async fn run_cleanup_loop(service: Data<Service>) {
    loop {
        sleep(CLEANUP_INTERVAL).await;
        service.key_store.delete_expired_sessions(service.settings.key_lifetime);
        service.rate_limiter.remove_idle_clients();
    }
}

/// Resolves `drain_duration` after a signal, so that a load balancer first sees the readiness check fail.
fn wait_for_shutdown(service: Data<Service>) -> io::Result<impl Future<Output = ()> + Send> {
    let signal = wait_for_signal()?;
    Ok(async move {
        signal.await;
        service.is_stopping.store(true, Ordering::Relaxed);
        tracing::info!("stopping");
        sleep(service.settings.drain_duration).await;
    })
}

#[cfg(unix)]
fn wait_for_signal() -> io::Result<impl Future<Output = ()> + Send> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        drop(futures_util::future::select(Box::pin(interrupt.recv()), Box::pin(terminate.recv())).await)
    })
}

#[cfg(not(unix))]
fn wait_for_signal() -> io::Result<impl Future<Output = ()> + Send> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
