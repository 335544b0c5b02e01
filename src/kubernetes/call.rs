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
    pub(super) fn new(action: &'static str, object: impl Into<String>, error: kube::Error) -> Self {
        let object = object.into();
        match error {
            kube::Error::Api(status) => {
                Self { action, object, cause: status.message, code: Some(status.code) }
            }
            kube::Error::SerdeError(error) => Self { action, object, cause: error.to_string(), code: None },
            error => {
                let cause = format!("{error}; check that the API server is reachable");
                Self { action, object, cause, code: None }
            }
        }
    }

    /// Logs a failure that is tried again, unless it was only a lost race.
    pub fn log(&self) {
        if !self.is_race() {
            tracing::warn!("{self}; trying again");
        }
    }

    /// Whether the object changed or went meanwhile, which the watch is about to show.
    pub fn is_race(&self) -> bool {
        matches!(self.code, Some(404 | 409))
    }

    /// What went wrong, without the object's name.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        self.code
    }
}

/// Awaits `request`, which is to `action` the `object`.
pub async fn call<T>(
    action: &'static str,
    object: impl Into<String>,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, KubeError> {
    call_within(DEADLINE, action, object, request).await
}

pub(super) async fn call_within<T>(
    deadline: Duration,
    action: &'static str,
    object: impl Into<String>,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, KubeError> {
    match tokio::time::timeout(deadline, request).await {
        Ok(result) => result.map_err(|error| KubeError::new(action, object, error)),
        Err(_) => {
            let cause = format!("the API server gave no answer in {}", humantime::format_duration(deadline));
            Err(KubeError { action, object: object.into(), cause, code: None })
        }
    }
}
