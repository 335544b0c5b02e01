//! Calls to the API server under a deadline, and how they fail.

use std::time::Duration;

/// The client has no read timeout, and retries some refusals for minutes.
const DEADLINE: Duration = Duration::from_secs(15);

/// A failed call to the API server.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {object}: {cause}")]
pub struct KubeError {
    action: &'static str,
    object: String,
    cause: String,
    code: Option<u16>,
}

impl KubeError {
    /// Logs a failure that is tried again, unless it was only a lost race.
    pub(super) fn log(&self) {
        if !self.is_race() {
            tracing::warn!("{self}; trying again");
        }
    }

    /// Whether the object changed or went meanwhile, which the watch is about to show.
    pub(super) fn is_race(&self) -> bool {
        matches!(self.code, Some(404 | 409))
    }
}

/// Awaits `request`, which is to `action` the `object`.
pub async fn call<T>(
    action: &'static str,
    object: impl Into<String>,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, KubeError> {
    let (cause, code) = match tokio::time::timeout(DEADLINE, request).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(kube::Error::Api(status))) => (status.message, Some(status.code)),
        Ok(Err(error)) => (format!("{error}; check that the API server is reachable"), None),
        Err(_) => {
            (format!("the API server gave no answer in {}", humantime::format_duration(DEADLINE)), None)
        }
    };
    Err(KubeError { action, object: object.into(), cause, code })
}
