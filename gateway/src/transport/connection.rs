//! Serves one connection, for as long as its client keeps up.
//!
//! One clock covers every way of being slow: staying idle, sending a head or a body by the byte,
//! and not reading the answer. It stands still while the gateway is the one that is working.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use futures::StreamExt;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::MissedTickBehavior;

use super::listener::Shutdown;
use crate::memory::BUFFER_BYTES;

/// How many seconds a client has for its turn. More than the 60 for which common load balancers
/// keep an idle connection, so that they close first.
const PATIENCE: u32 = 75;
/// The same while connections or memory are running out.
const PATIENCE_UNDER_PRESSURE: u32 = 5;

/// The address that a request came from, as one of its extensions.
#[derive(Clone, Copy)]
pub(super) struct Peer(pub(super) IpAddr);

/// How long the gateway has been waiting for a client.
#[derive(Default)]
struct Clock {
    seconds: AtomicU32,
    is_stopped: AtomicBool,
    /// An event stream is rightly quiet between its keep-alive comments, under pressure too.
    is_streaming: AtomicBool,
}

impl Clock {
    fn restart(&self) {
        self.seconds.store(0, Relaxed);
        self.is_stopped.store(false, Relaxed);
    }

    /// Counts a second, and says whether the client has had its time.
    fn has_run_out(&self, is_under_pressure: bool) -> bool {
        let is_short = is_under_pressure && !self.is_streaming.load(Relaxed);
        let patience = if is_short { PATIENCE_UNDER_PRESSURE } else { PATIENCE };
        !self.is_stopped.load(Relaxed) && self.seconds.fetch_add(1, Relaxed) >= patience
    }
}

/// A request's body. It restarts the clock as it comes in earnest, and stops it once it has been
/// read or set aside.
struct Arriving {
    body: Incoming,
    clock: Arc<Clock>,
    since_restart: usize,
}

impl HttpBody for Arriving {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = std::task::ready!(Pin::new(&mut self.body).poll_frame(context));
        let data = frame.iter().flatten().filter_map(Frame::data_ref);
        self.since_restart += data.map(Bytes::len).sum::<usize>();
        if self.since_restart >= BUFFER_BYTES {
            self.since_restart = 0;
            self.clock.restart();
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Arriving {
    fn drop(&mut self) {
        self.clock.is_stopped.store(true, Relaxed);
    }
}

/// Starts the client's turn. An event stream starts it anew with each event that is taken.
fn hand_over(response: Response, clock: Arc<Clock>) -> Response {
    let is_streaming = response.body().size_hint().exact().is_none();
    clock.is_streaming.store(is_streaming, Relaxed);
    clock.restart();
    if !is_streaming {
        return response;
    }
    response
        .map(|body| Body::from_stream(body.into_data_stream().inspect(move |_| clock.restart())))
}

pub(super) async fn serve<F: Future<Output = Response>>(
    stream: TcpStream,
    peer: Peer,
    Shutdown { draining, closing }: Shutdown,
    is_under_pressure: impl Fn() -> bool,
    handle: impl Fn(Request) -> F,
) {
    let clock = Arc::new(Clock::default());
    let shared = clock.clone();
    let service = hyper::service::service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(peer);
        let (clock, is_last) = (shared.clone(), draining.is_cancelled());
        clock.restart();
        let answering = handle(
            request
                .map(|body| Body::new(Arriving { body, clock: clock.clone(), since_restart: 0 })),
        );
        async move {
            let mut response = answering.await;
            if is_last {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(hand_over(response, clock))
        }
    });
    let connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let (mut connection, mut closed) = (pin!(connection), pin!(closing.cancelled()));
    let second = Duration::from_secs(1);
    let mut seconds = tokio::time::interval_at(tokio::time::Instant::now() + second, second);
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut is_closing = false;
    loop {
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = closed.as_mut(), if !is_closing => {
                is_closing = true;
                connection.as_mut().graceful_shutdown();
            }
            _ = seconds.tick() => if clock.has_run_out(is_under_pressure()) {
                return;
            }
        }
    }
}
