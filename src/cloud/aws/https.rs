//! The SDK's own HTTP client and TLS, for calls that go through no SDK client.

use std::cell::OnceCell;

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;

use crate::text::root_cause;

/// In bytes. The rest of an answer is not read. A page of prices is the longest that we expect.
const LONGEST_ANSWER: usize = 8 << 20;

/// It connects when it is first used.
#[derive(Default)]
pub struct Https(OnceCell<Connector>);

pub struct Reply {
    pub status: u16,
    pub text: String,
}

impl Https {
    /// The error is the cause, and holds nothing of the headers or the body. No redirect is followed.
    pub async fn post(&self, url: &str, headers: &[(&'static str, &str)], body: &str) -> Result<Reply, String> {
        let mut request = HttpRequest::new(SdkBody::from(body));
        request.set_method("POST").map_err(root_cause)?;
        request.set_uri(url).map_err(root_cause)?;
        for &(name, value) in headers {
            request.headers_mut().try_insert(name, value.to_owned()).map_err(|_| format!("{name} is no header"))?;
        }
        let connect = || {
            Connector::builder()
                .proxy_config(ProxyConfig::from_env())
                .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
                .build()
        };
        let response = self.0.get_or_init(connect).call(request).await.map_err(root_cause)?;
        let status = response.status().as_u16();
        let (mut stream, mut bytes) = (ByteStream::new(response.into_body()), Vec::new());
        while bytes.len() < LONGEST_ANSWER
            && let Some(chunk) = stream.try_next().await.map_err(root_cause)?
        {
            bytes.extend(chunk);
        }
        Ok(Reply { status, text: String::from_utf8_lossy(&bytes).into_owned() })
    }
}
