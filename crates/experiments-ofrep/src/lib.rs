//! Answers the OpenFeature Remote Evaluation Protocol (OFREP 0.3) from the live image.
#![forbid(unsafe_code)]

mod context;

use std::io;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, ETAG, IF_NONE_MATCH, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use context::read_context;
use coppice_experiments::{Image, Moment, Parameter, Reader, Source};
use parking_lot::Mutex;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use xxhash_rust::xxh3::xxh3_128;

const BODY_BYTES_MAX: usize = 1 << 20;

pub struct Config {
    /// The attribute that a context's `targetingKey` stands for.
    pub targeting_key: String,
    /// What clients must send, as a bearer token or in `X-API-Key`.
    pub token: Option<String>,
}

struct Service {
    config: Config,
    /// With the rejection that was last logged.
    reader: Mutex<(Reader, Option<String>)>,
}

/// Runs until it is dropped.
pub async fn serve(listener: TcpListener, reader: Reader, config: Config) -> io::Result<()> {
    let service = Arc::new(Service { config, reader: Mutex::new((reader, None)) });
    let router = Router::new()
        .route("/ofrep/v1/evaluate/flags", post(evaluate_all))
        .route("/ofrep/v1/evaluate/flags/{*key}", post(evaluate_one))
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(from_fn_with_state(service.clone(), authenticate))
        .with_state(service);
    axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), router).await
}

impl Service {
    fn image(&self) -> Arc<Image> {
        let (reader, logged) = &mut *self.reader.lock();
        let (image, rejection) = (reader.current().clone(), reader.rejection().map(ToString::to_string));
        if let Some(rejection) = rejection.as_ref().filter(|_| rejection != *logged) {
            tracing::warn!("{rejection}; still serving generation {}", reader.generation());
        }
        *logged = rejection;
        image
    }
}

async fn authenticate(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let bearer = header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let offered =
        [bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|it| it.1), header("x-api-key")];
    let is_offered =
        |token: &String| offered.iter().flatten().any(|offer| offer.as_bytes().ct_eq(token.as_bytes()).into());
    if service.config.token.as_ref().is_none_or(is_offered) {
        return next.run(request).await;
    }
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")]).into_response()
}

async fn evaluate_one(State(service): State<Arc<Service>>, Path(key): Path<String>, body: Bytes) -> Response {
    let image = service.image();
    let failure = |status: StatusCode, code: &str, details: String| {
        (status, Json(json!({"key": key, "errorCode": code, "errorDetails": details}))).into_response()
    };
    match (image.parameter(&key), read_context(&body, &image, &service.config.targeting_key)) {
        (None, _) => failure(StatusCode::NOT_FOUND, "FLAG_NOT_FOUND", format!("there is no parameter '{key}'")),
        (_, Err(refusal)) => failure(StatusCode::BAD_REQUEST, refusal.code, refusal.details),
        (Some(parameter), Ok(unit)) => Json(evaluation(&image, parameter, &unit, Moment::now())).into_response(),
    }
}

async fn evaluate_all(State(service): State<Arc<Service>>, headers: HeaderMap, body: Bytes) -> Response {
    let (image, now) = (service.image(), Moment::now());
    let unit = match read_context(&body, &image, &service.config.targeting_key) {
        Ok(unit) => unit,
        Err(refusal) => {
            let body = json!({"errorCode": refusal.code, "errorDetails": refusal.details});
            return (StatusCode::BAD_REQUEST, Json(body)).into_response();
        }
    };
    let flags: Vec<_> = image.parameters().map(|parameter| evaluation(&image, parameter, &unit, now)).collect();
    let body = json!({"flags": flags, "metadata": {"revision": image.revision()}}).to_string();
    // The answer depends on the context and the time as well as on the image, so the tag is of the answer.
    let tag = format!("\"{:032x}\"", xxh3_128(body.as_bytes()));
    let mut known = headers.get_all(IF_NONE_MATCH).iter().filter_map(|value| value.to_str().ok());
    if known.any(|tags| tags.contains(&tag)) {
        return (StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response();
    }
    ([(ETAG, tag), (CONTENT_TYPE, "application/json".to_owned())], body).into_response()
}

fn evaluation(image: &Image, parameter: Parameter<'_>, unit: &[(String, String)], now: Moment) -> Value {
    let answer = parameter.evaluate(unit, now);
    let reason = match answer.source {
        Source::Whitelist => "TARGETING_MATCH",
        Source::Experiment | Source::Launch => "SPLIT",
        Source::Default => "STATIC",
    };
    let mut metadata = json!({"source": answer.source.word(), "revision": image.revision()});
    if let Some(assignment) = answer.assignment {
        metadata["layer"] = assignment.layer().into();
        metadata["experiment"] = assignment.experiment().into();
        if let Some(bucket) = assignment.bucket {
            metadata["bucket"] = bucket.into();
        }
    }
    json!({
        "key": parameter.name(),
        "value": answer.value.to_json(),
        "reason": reason,
        "variant": answer.assignment.map_or("default", |assignment| assignment.group()),
        "metadata": metadata,
    })
}
